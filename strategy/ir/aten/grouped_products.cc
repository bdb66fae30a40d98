// _grouped_mm, as the experts of a mixture use it: runs of rows, each with a matrix of its own.
//
// Each run is padded to whole tiles of rows. The tiles are the batches of one product, whose data
// picks their weights, and the result is read back from them.

#include <algorithm>

#include "base/arithmetic.h"
#include "strategy/ir/aten/table.h"

namespace sce::lowering {
namespace grouped_products {
namespace {

class Tiling {
 public:
  // `ends` has the row after each group's last.
  Tiling(Site& site, const Tensor& ends, int64_t rows)
      : site_(site),
        ends_(ends),
        rows_(rows),
        groups_(ends.shape[0]),
        height_(rows <= 64 * groups_ ? 64 : 128),
        tiles_(std::min(rows, (rows + groups_ * (height_ - 1)) / height_)) {
    tiles_through_ = site.Scan(ReduceOp::kSum, {groups_}, 0, DType::kI32, [&](const Coords& at) {
      return (Max(Through(ends_, at[0]) - Before(ends_, at[0]), 0) + (height_ - 1)) / height_;
    });
    group_of_tile_ = GroupsOf(tiles_, tiles_through_);
  }

  // (tile, row, k), where rows past a group's end repeat others.
  Tensor Padded(const Tensor& x) const {
    return site_.Map({tiles_, height_, x.shape[1]}, x.type, [&](const Coords& at) {
      const Scalar group = Group(group_of_tile_, at[0]);
      const Scalar row =
          Before(ends_, group) + (at[0] - Before(tiles_through_, group)) * height_ + at[1];
      return x({Clamp(row, 0, rows_ - 1), at[2]});
    });
  }

  // (tile, k, n), and zeros for the tiles that no group needs.
  Tensor Weights(const Tensor& matrices) const {
    return site_.View({tiles_, matrices.shape[1], matrices.shape[2]}, matrices.type,
                      [&](const Coords& at) {
                        return Where(group_of_tile_({at[0]}) < groups_,
                                     matrices({Group(group_of_tile_, at[0]), at[1], at[2]}), 0);
                      });
  }

  // PyTorch leaves the rows after the last group unwritten, so they may be anything.
  Tensor Unpadded(const Tensor& tiled) const {
    const Tensor group_of_row = GroupsOf(rows_, ends_);
    return site_.MapResult([&](const Coords& at) {
      const Scalar group = Group(group_of_row, at[0]);
      const Scalar place = Before(tiles_through_, group) * height_ + at[0] - Before(ends_, group);
      const Coords from = Unflatten(Clamp(place, 0, tiles_ * height_ - 1), {tiles_, height_});
      return tiled({from[0], from[1], at[1]});
    });
  }

 private:
  static Scalar Through(const Tensor& totals, const Scalar& group) {
    return totals({group}).As(DType::kIndex);
  }
  static Scalar Before(const Tensor& totals, const Scalar& group) {
    return Through(totals, Max(group - 1, 0)) * (0 < group).As(DType::kIndex);
  }
  Scalar Group(const Tensor& groups, const Scalar& item) const {
    return Clamp(groups({item}).As(DType::kIndex), 0, groups_ - 1);
  }
  // For each of `count` items, how many groups end at or before it.
  Tensor GroupsOf(int64_t count, const Tensor& totals) const {
    return site_.Reduce(ReduceOp::kSum, {count}, {groups_},
                        [&](const Coords& item, const Coords& group) {
                          return (Through(totals, group[0]) <= item[0]).As(DType::kI32);
                        });
  }

  Site& site_;
  Tensor ends_;
  int64_t rows_;
  int64_t groups_;
  int64_t height_;
  int64_t tiles_;
  Tensor tiles_through_;
  Tensor group_of_tile_;
};

Results GroupedProduct(Site& site) {
  const Tensor x = site.TensorArg();
  const Tensor matrices = site.TensorArg("mat2");
  if (site.Has("bias") || matrices.rank() != 3) throw Unsupported();
  if (x.rank() == 3) return {site.MatMul(x, matrices, site.type())};
  const Tensor ends = site.TensorArg("offs");
  if (ends.shape != Shape{matrices.shape[0]} || Volume(matrices.shape) == 0) throw Unsupported();
  const Tiling tiling(site, ends, x.shape[0]);
  return {tiling.Unpadded(site.MatMul(tiling.Padded(x), tiling.Weights(matrices), site.type()))};
}

}  // namespace
}  // namespace grouped_products

TableRows GroupedProductRows() { return {{"_grouped_mm", grouped_products::GroupedProduct}}; }

}  // namespace sce::lowering
