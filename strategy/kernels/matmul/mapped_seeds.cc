#include "strategy/kernels/matmul/mapped_seeds.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "strategy/kernels/matmul/epilogue.h"
#include "strategy/kernels/matmul/matmul_kernels.h"
#include "strategy/kernels/matmul/seed_ranking.h"

namespace sce::tensor {
namespace {

struct MappedTile {
  int64_t m;
  int64_t n;
  bool ping_pong;

  int64_t SumRegisters() const { return (ping_pong ? m : RoundUp(m, 128) / 2) * n / 128; }
};

class MappedSeeder {
 public:
  MappedSeeder(const ScheduleContext& context, const ContractRegion& product,
               const OperandMaps& maps)
      : context_(context),
        product_(product),
        maps_(maps),
        promotes_(IsFloat8(product.operand_type)),
        depth_panels_(CeilDiv(product.k * SizeOf(product.operand_type), 2 * kPanelSide)),
        epilogue_ops_(EpilogueOps(product)),
        has_operand_(maps.parts.empty() && EpilogueOperand(context, product) != nullptr) {}

  std::vector<Genes> Best(size_t count) {
    constexpr MappedTile kTiles[] = {{128, 192, true},  {128, 128, true},  {64, 256, true},
                                     {64, 192, true},   {64, 128, true},   {128, 64, true},
                                     {256, 64, true},   {128, 256, false}, {128, 192, false},
                                     {128, 128, false}, {192, 192, false}, {320, 128, false}};
    for (const MappedTile& tile : kTiles) {
      if (tile.SumRegisters() > (promotes_ ? 96 : 192) || (maps_.gated && tile.n % 128 != 0))
        continue;
      for (const int64_t cluster : {1, 2}) {
        for (const bool stream_k : {false, true}) Consider(tile, cluster, stream_k);
      }
    }
    return ranking_.Best(count);
  }

 private:
  void Consider(const MappedTile& tile, int64_t cluster, bool stream_k) {
    constexpr double kClearingCycles = 3500;
    constexpr double kL2BytesPerCycle = 56;
    constexpr double kMemoryBytesPerCycle = 18;
    constexpr double kLateOperandOps = 16;
    const int64_t teams = context_.target.multiprocessors / cluster;
    const int64_t tiles = product_.batch * CeilDiv(product_.m, tile.m * cluster) *
                          CeilDiv(product_.n, maps_.gated ? tile.n / 2 : tile.n);
    const std::optional<StreamK> division = PlanStreamK(tiles, teams, depth_panels_);
    const auto depth = static_cast<double>(depth_panels_);
    if (stream_k && (!division || division->wave_panels >= depth)) return;
    const int64_t whole_waves = stream_k ? tiles / teams : CeilDiv(tiles, teams);
    const double waves =
        static_cast<double>(whole_waves) + (stream_k ? division->wave_panels / depth : 0);

    // Cycles of one multiprocessor, for one tile.
    const auto area = static_cast<double>(tile.m * tile.n);
    const int64_t fetched_rows = tile.m + tile.n / cluster;
    const double multiply =
        depth * Overlapped({2 * area * kPanelSide / kTensorFlopsPerCycle,
                            static_cast<double>(fetched_rows) * 2 * kPanelSide / kL2BytesPerCycle});
    const bool holds = has_operand_ && !promotes_ && tile.SumRegisters() <= 128;
    const double epilogue = area / 128 *
                            (8 + epilogue_ops_ / (maps_.gated ? 2 : 1) +
                             (has_operand_ && !holds ? kLateOperandOps : 0));
    const double busy =
        tile.ping_pong
            ? waves * std::max(multiply, (multiply + 1.5 * epilogue) / 2) + 1.5 * epilogue
            : waves * (multiply + epilogue);
    // No multiprocessor draws much more than its share from memory.
    const double bytes = MatmulOperand(context_, product_, true).bytes +
                         (maps_.parts.empty() ? MatmulOperand(context_, product_, false).bytes
                                              : WeightBytes(product_, maps_)) +
                         BytesStored(context_, product_.stores);
    const int64_t working = cluster * (stream_k ? division->teams : std::min(tiles, teams));
    const double memory =
        bytes / kMemoryBytesPerCycle /
        std::min<double>(1.3 * static_cast<double>(working), context_.target.multiprocessors);

    Genes genes = TensorCoreSeed(context_.target, 2, 1, 6);
    SwitchOn(genes, {kBlockTile.m(tile.m), kBlockTile.n(tile.n), kPersistentTiles, kDirectCopy,
                     kBlockSwizzle.band(16 / cluster)});
    if (tile.ping_pong) SwitchOn(genes, {kPingPong});
    if (cluster > 1) SwitchOn(genes, {kClusterPair});
    if (stream_k) SwitchOn(genes, {kStreamK});
    if (holds) SwitchOn(genes, {kPrefetchEpilogue});
    if (holds || epilogue_ops_ > 2) SwitchOn(genes, {kRolledEpilogue});
    if (SizeOf(product_.operand_type) == 1)
      SwitchOn(genes, {kByteOperands.promote(promotes_ ? 4 : 0)});
    // A pair's blocks wait for each other, and a flat tile reads shared memory more often.
    const double friction = (cluster > 1 ? 1.015 : 1) * (tile.m == 64 ? 1.03 : 1);
    ranking_.Offer({tile.m, tile.n, tile.ping_pong},
                   friction * Overlapped({busy, memory}) + (stream_k ? kClearingCycles : 0), genes);
  }

  const ScheduleContext& context_;
  const ContractRegion& product_;
  const OperandMaps& maps_;
  bool promotes_;
  int64_t depth_panels_;
  double epilogue_ops_;
  bool has_operand_;
  SeedRanking ranking_;
};

}  // namespace

std::vector<Genes> MappedSeeds(const ScheduleContext& context, const ContractRegion& product,
                               size_t count, const OperandMaps& maps) {
  return MappedSeeder(context, product, maps).Best(count);
}

}  // namespace sce::tensor
