// _grouped_mm, as the experts of a mixture use it: runs of rows, each with a matrix of its own.
//
// Each run is covered by tiles of rows. The tiles are the batches of one product, and data picks
// each one's first row and its weights. A tile stores only the rows of its own run.

#include <algorithm>

#include "base/arithmetic.h"
#include "strategy/ir/aten/table.h"

namespace sce::lowering {
namespace grouped_products {
namespace {

// PyTorch leaves the rows after the last run unwritten. Here they are one more run, of zeros.
class Tiling {
 public:
  // `ends` has the row after each group's last.
  Tiling(Site& site, const Tensor& ends, Extent rows)
      : site_(site),
        ends_(ends),
        rows_(rows),
        groups_(ends.shape[0]),
        height_(std::min<int64_t>(rows.least(), rows.hint() <= 64 * groups_ ? 64 : 128)),
        tiles_(Lesser(rows, (rows + (groups_ + 1) * (height_ - 1)) / height_)) {
    const Tensor tiles_through = site.Scan(ReduceOp::kSum, {groups_ + 1}, 0, DType::kI32,
                                           [&](const Coords& run) { return TilesOf(run[0]); });
    const auto of_each_tile = [&](const auto& value) {
      return site.Reduce(
          ReduceOp::kSum, {tiles_}, {groups_ + 1}, [&](const Coords& tile, const Coords& run) {
            const Scalar after = tiles_through(run).As(DType::kIndex) - tile[0];
            const Scalar within = TilesOf(run[0]) - after;
            return Where((0 < after) & (0 <= within), value(run[0], within), 0).As(DType::kI32);
          });
    };
    groups_left_ = of_each_tile([&](const Scalar& run, const Scalar&) { return groups_ - run; });
    first_ = of_each_tile(
        [&](const Scalar& run, const Scalar& within) { return Begin(run) + within * height_; });
    end_ = of_each_tile([&](const Scalar& run, const Scalar&) { return End(run); });
  }

  // (tile, row, k)
  Tensor Rows(const Tensor& x) const {
    return site_.View({tiles_, height_, x.shape[1]}, x.type, [&](const Coords& at) {
      return x({Top(at[0]) + at[1], at[2]});
    });
  }

  // (tile, k, n), and zeros for the tiles that no group needs.
  Tensor Weights(const Tensor& matrices) const {
    return site_.View(
        {tiles_, matrices.shape[1], matrices.shape[2]}, matrices.type, [&](const Coords& at) {
          const Scalar left = groups_left_({at[0]}).As(DType::kIndex);
          return Where(0 < left, matrices({Clamp(groups_ - left, 0, groups_ - 1), at[1], at[2]}),
                       0);
        });
  }

  Tensor Stored(const Tensor& tiled) const {
    const int64_t columns = tiled.shape[2];
    const Coords at = CoordsOf(tiled.shape);
    const Scalar row = Top(at[0]) + at[1];
    const Scalar own =
        (first_({at[0]}).As(DType::kIndex) <= row) & (row < end_({at[0]}).As(DType::kIndex));
    const Store store = {-1, (row * columns + at[2]).expr(), tiled(at).expr(), own.expr()};
    return site_.Anchor(MapRegion{tiled.shape, {store}}, {rows_, columns}, tiled.type);
  }

 private:
  Scalar End(const Scalar& run) const {
    const Scalar given = ends_({Min(run, groups_ - 1)}).As(DType::kIndex);
    return Where(run < groups_, Clamp(given, 0, rows_), rows_);
  }
  Scalar Begin(const Scalar& run) const {
    return Clamp(ends_({Max(run - 1, 0)}).As(DType::kIndex), 0, rows_) *
           (0 < run).As(DType::kIndex);
  }
  Scalar TilesOf(const Scalar& run) const {
    return (Max(End(run) - Begin(run), 0) + (height_ - 1)) / height_;
  }
  // A tile that would pass the last row moves up.
  Scalar Top(const Scalar& tile) const {
    return Clamp(first_({tile}).As(DType::kIndex), 0, rows_ - height_);
  }

  Site& site_;
  Tensor ends_;
  Extent rows_;
  int64_t groups_;
  int64_t height_;
  Extent tiles_;
  // For each tile: the groups from its own on, its first row, and the end of its run.
  Tensor groups_left_;
  Tensor first_;
  Tensor end_;
};

Results GroupedProduct(Site& site) {
  const Tensor x = site.TensorArg();
  const Tensor matrices = site.TensorArg("mat2");
  if (site.Has("bias") || matrices.rank() != 3) throw Unsupported();
  if (x.rank() == 3) return {site.MatMul(x, matrices, site.type())};
  const Tensor ends = site.TensorArg("offs");
  if (ends.shape != Shape{matrices.shape[0]} || Volume(matrices.shape) == 0) throw Unsupported();
  // A tile is never higher than all the rows, and a low one would waste the tensor cores.
  if (x.shape[0].varies() && x.shape[0].least() < 64) throw Unsupported();
  const Tiling tiling(site, ends, x.shape[0]);
  return {tiling.Stored(site.MatMul(tiling.Rows(x), tiling.Weights(matrices), site.type()))};
}

}  // namespace
}  // namespace grouped_products

TableRows GroupedProductRows() { return {{"_grouped_mm", grouped_products::GroupedProduct}}; }

}  // namespace sce::lowering
