#include <algorithm>

#include "base/arithmetic.h"
#include "strategy/ir/frozen/constants.h"
#include "strategy/kernels/matmul/contraction.h"
#include "strategy/kernels/matmul/epilogue.h"
#include "strategy/kernels/matmul/mapped_seeds.h"
#include "strategy/kernels/matmul/matmul_kernels.h"
#include "strategy/kernels/matmul/raised_input.h"
#include "strategy/kernels/matmul/resident_rows.h"
#include "strategy/kernels/matmul/seed_ranking.h"

namespace sce::tensor {
namespace {

struct TileDesign {
  int64_t m;
  int64_t n;
  int consumers;
};

class ContractionSeeder {
 public:
  ContractionSeeder(const ScheduleContext& context, const ContractRegion& product,
                    const OperandMaps& maps)
      : context_(context),
        product_(product),
        maps_(maps),
        specs_(ContractionTechniques(context, product)),
        a_(context, product, true),
        b_(context, product, false),
        terms_(context.precision == Precision::kStrict && product.operand_type == DType::kF32 ? 3
                                                                                              : 1) {
  }

  std::vector<Genes> Seeds() {
    if (!Applies(kTensorCores))
      return {Scalar(128, 128), Scalar(128, 64), Scalar(64, 64), Scalar(32, 32)};
    constexpr TileDesign kTiles[] = {{128, 256, 2}, {256, 128, 2}, {128, 192, 2},
                                     {128, 128, 2}, {128, 128, 1}, {64, 256, 1},
                                     {256, 64, 2},  {64, 128, 1},  {64, 64, 1}};
    for (const TileDesign& tile : kTiles) {
      if (terms_ > 1 && tile.m * tile.n > 8192 * tile.consumers) continue;
      if (Applies(kDirectCopy)) {
        Consider(tile, true, true, 1);
        if (Applies(kClusterPair) && HasMaps()) Consider(tile, true, true, 2);
      }
      for (const bool pack_a : {false, true}) {
        for (const bool pack_b : {false, true}) {
          if ((pack_a && !Applies(kPackA)) || (pack_b && !Applies(kPackB))) continue;
          Consider(tile, pack_a, pack_b, 1);
          if (Applies(kClusterPair) && (pack_b || tile.n % 128 == 0))
            Consider(tile, pack_a, pack_b, 2);
        }
      }
    }
    std::vector<Genes> seeds = ranking_.Best(6);
    if (Applies(kByteOperands)) {
      seeds.resize(std::min<size_t>(seeds.size(), 3));
      const std::vector<Genes> bytes = InBytes();
      seeds.insert(seeds.begin(), bytes.begin(), bytes.end());
    } else if (Applies(kDirectCopy)) {
      const std::vector<Genes> direct = Direct();
      // Packing the larger operand may cost more than converting it on the way.
      const bool copies_most = (a_.copyable && b_.copyable) || CopiesTheLarger();
      seeds.insert(copies_most ? seeds.begin() : seeds.end(), direct.begin(), direct.end());
    }
    if (Applies(kDirectCopy) && Applies(kWgmma) && HasMaps() && !Applies(kSkipMaskedTiles)) {
      // With few rows or a short k, two blocks on a multiprocessor may do as well.
      const bool thin = std::min(product_.m, product_.n) <= 128 || product_.k <= 256;
      // Only split_k fills the chip with a few deep tiles, as those of a weight's gradient.
      const bool is_deep =
          product_.k >= 2048 &&
          Splits(product_.batch * CeilDiv(product_.m, 128) * CeilDiv(product_.n, 128),
                 context_.target.multiprocessors) >= 8 &&
          std::min(product_.m, product_.n) >= 64 && !maps_.patches && !maps_.picked;
      const bool copies_most = Applies(kByteOperands) || CopiesTheLarger();
      const std::vector<Genes> mapped = MappedSeeds(context_, product_, thin ? 3 : 4, maps_);
      if (SizeOf(product_.operand_type) == 2 || Applies(kByteOperands)) {
        seeds.insert(copies_most ? seeds.begin() + (is_deep ? 2 : 0) : seeds.end(), mapped.begin(),
                     mapped.end());
      }
    }
    if (Applies(kTf32Operands) && IsBoundByItsOperands()) {
      const std::vector<Genes> tf32 = InTf32();
      seeds.insert(seeds.begin() + 1, tf32.begin() + 1, tf32.end());
      seeds.insert(seeds.begin(), tf32.front());
    }
    // A shallow product hides the three terms behind its memory traffic, and needs no wide kernel.
    if (terms_ == 1 && Applies(kSplitProducts) && HasComputedInput(context_) && product_.k <= 128)
      seeds.insert(seeds.begin() + 2, With(ranking_.Best(1).front(), {kSplitProducts.terms(3)}));
    if (AreManyAndTiny()) {
      seeds.insert(seeds.begin(), Scalar(64, 64));
      if (Applies(kTf32Fragments))
        seeds.insert(seeds.begin(), With(Scalar(64, 64), {kTf32Fragments}));
    }
    if (IsBrief()) seeds.insert(seeds.begin() + 1, {Brief(64), Brief(128)});
    if (Applies(kWeightsInRegisters) && !maps_.picked) {
      const bool first = !b_.copyable || (product_.m <= 32 && product_.k >= 1024);
      seeds.insert(seeds.begin() + (first ? 0 : 2),
                   {FewRows(64, 3), With(FewRows(64, 8), {kMultiStage.stages(3)}), FewRows(64, 8)});
      const std::vector<Genes> resident = ResidentRowsSeeds(product_);
      seeds.insert(seeds.begin() + (first ? 1 : 3), resident.begin(), resident.end());
    }
    // Split products can miss the strict limit on unlucky data; plain float32 cannot.
    if (terms_ > 1) seeds.back() = Scalar(128, 128);
    return seeds;
  }

 private:
  const TechniqueSpec& Spec(const Technique& technique) const {
    return *std::ranges::find(specs_, technique.name, &TechniqueSpec::name);
  }
  bool Applies(const Technique& technique) const { return Spec(technique).applies; }

  // The most splits that still fit into one wave and leave each a worthwhile depth.
  int64_t Splits(int64_t tiles, int64_t slots) const {
    int64_t splits = 1;
    if (!Applies(kSplitK)) return splits;
    for (const int64_t ways : Spec(kSplitK).parameters[0].values) {
      if (tiles * ways <= slots && product_.k / ways >= 256) splits = ways;
    }
    return splits;
  }

  Genes Scalar(int64_t m, int64_t n) const {
    while (m > 16 && m >= 2 * product_.m) m /= 2;
    while (n > 16 && n >= 2 * product_.n) n /= 2;
    Genes genes = MakeGenes({kBlockTile.m(m), kBlockTile.n(n), kPaddedTiles});
    const int64_t splits = Splits(product_.batch * CeilDiv(product_.m, m) * CeilDiv(product_.n, n),
                                  int64_t{2} * context_.target.multiprocessors);
    if (splits > 1) SwitchOn(genes, {kSplitK.ways(splits)});
    return genes;
  }

  Genes FewRows(int64_t n, int64_t blocks_per_sm) const {
    Genes genes = MakeGenes({kTensorCores, kWeightsInRegisters, kBlockTile.m(64), kBlockTile.n(n)});
    const int64_t splits = Splits(product_.batch * CeilDiv(product_.n, n),
                                  blocks_per_sm * context_.target.multiprocessors);
    if (splits > 1) SwitchOn(genes, {kSplitK.ways(splits)});
    return genes;
  }

  // Each is a single step of one tile, which spends its time on the way through the pipeline.
  bool AreManyAndTiny() const {
    return product_.operand_type == DType::kF32 &&
           product_.batch >= 8 * context_.target.multiprocessors &&
           std::max({product_.m, product_.n, product_.k}) <= 64;
  }

  // Whether it ends so soon that the microsecond counts in which a block makes its tensor maps.
  bool IsBrief() const {
    constexpr double kMostBytes = 32 << 20;
    return a_.copyable && b_.copyable && Applies(kWgmma) && !maps_.picked && !maps_.patches &&
           product_.k <= 256 &&
           a_.bytes + b_.bytes + BytesStored(context_, product_.stores) <= kMostBytes;
  }

  Genes Brief(int64_t n) const {
    Genes genes = TensorCoreSeed(context_.target, 1, 1, 4);
    SwitchOff(genes, {kBulkCopy});
    SwitchOn(genes,
             {kBlockTile.m(64), kBlockTile.n(n), kPersistentTiles, kDirectCopy, kStreamingStores});
    return genes;
  }

  // Every tap reads an image again, so that counts as larger than its weights.
  bool CopiesTheLarger() const { return (maps_.patches || a_.bytes > b_.bytes ? a_ : b_).copyable; }

  bool HasMaps() const {
    const auto has_map = [](const MatmulOperand& operand) {
      return !(operand.copyable || operand.in_bytes) || operand.MapStrides();
    };
    return maps_.patches || (has_map(a_) && has_map(b_));
  }

  // The best designs for packed operands, without the pass that packs them.
  std::vector<Genes> Direct() const {
    std::vector<Genes> seeds = packed_.Best(3);
    for (Genes& genes : seeds) {
      SwitchOff(genes, {kPackA, kPackB, kDynamicTiles});
      SwitchOn(genes, {kDirectCopy});
      if (EpilogueOps(product_) > 4) SwitchOn(genes, {kRolledEpilogue});
    }
    Genes& by_threads = seeds.emplace_back(seeds.front());
    SwitchOff(by_threads, {kBulkCopy, kClusterPair});
    SwitchOn(by_threads, {kWarpSpecialization.producers(2)});
    return seeds;
  }

  // Whether multiplying at half the rate takes less time than fetching and converting them would.
  bool IsBoundByItsOperands() const {
    constexpr double kFlopsPerByte = 100, kFlopsInALaunch = 3e9;
    const double flops =
        2 * static_cast<double>(product_.batch * product_.m * product_.n * product_.k);
    return flops < kFlopsPerByte * (a_.bytes + b_.bytes) + kFlopsInALaunch;
  }

  std::vector<Genes> InTf32() const {
    const int64_t sms = context_.target.multiprocessors;
    const auto seed = [&](int64_t m, int64_t n, bool turned) {
      Genes genes = TensorCoreSeed(context_.target, m > 64 ? 2 : 1, 1, 6);
      SwitchOn(genes, {kBlockTile.m(turned ? n : m), kBlockTile.n(turned ? m : n), kPersistentTiles,
                       kTf32Operands.turned(turned)});
      if (turned) SwitchOn(genes, {kClusterPair});
      const int64_t splits =
          Splits(product_.batch * CeilDiv(product_.m, m) * CeilDiv(product_.n, n), sms);
      if (splits > 1) SwitchOn(genes, {kSplitK.ways(splits)});
      return genes;
    };
    if (product_.m <= 128 && product_.n * product_.k >= 1 << 24) {
      const int64_t rows = RoundUp(product_.m.hint(), 64);
      return {seed(rows, 256, false), seed(rows, 256, true), seed(rows, 128, rows > 64)};
    }
    std::vector<Genes> seeds = MappedSeeds(context_, product_, 1);
    SwitchOff(seeds[0], {kDirectCopy});
    SwitchOn(seeds[0], {kTf32Operands.turned(0)});
    const bool has_few_tiles =
        product_.batch * CeilDiv(product_.m, 64) * CeilDiv(product_.n, 64) <= sms;
    seeds.insert(has_few_tiles ? seeds.begin() : seeds.end(),
                 seed(64, has_few_tiles ? 64 : 128, false));
    return seeds;
  }

  // With FP8, the first ones promote their sums, which takes half the registers.
  std::vector<Genes> InBytes() const {
    std::vector<Genes> seeds = Direct();
    for (Genes& genes : seeds) SwitchOn(genes, {kByteOperands.promote(0)});
    if (IsFloat8(product_.operand_type)) {
      Genes promoting = seeds[0];
      SwitchOn(promoting, {kBlockTile.m(product_.m > 64 ? 128 : 64), kBlockTile.n(128),
                           kWarpSpecialization.consumers(2)});
      for (const int64_t rounds : {1, 4}) {
        SwitchOn(*seeds.insert(seeds.begin(), promoting), {kByteOperands.promote(rounds)});
      }
    }
    return seeds;
  }

  void Consider(const TileDesign& tile, bool pack_a, bool pack_b, int64_t cluster) {
    const int64_t sms = context_.target.multiprocessors;
    const int64_t resident = tile.consumers == 1 && context_.target.HasWgmma() ? 2 : 1;
    int64_t tiles = CeilDiv(product_.m, tile.m * cluster) * CeilDiv(product_.n, tile.n);
    const auto mask = Applies(kSkipMaskedTiles)
                          ? MaskedTileOrder(product_, tile.m * cluster, tile.n)
                          : std::nullopt;
    tiles = (mask ? mask->live : tiles) * cluster * product_.batch;
    const int64_t splits = Splits(tiles, sms * resident);

    // Cycles of one multiprocessor.
    const auto jobs = static_cast<double>(CeilDiv(tiles * splits, sms));
    const auto depth =
        static_cast<double>(RoundUp(CeilDiv(product_.k, splits), kPanelSide) * terms_);
    const auto area = static_cast<double>(tile.m * tile.n);
    const auto fetch = [&](const MatmulOperand& operand, bool packed, int64_t rows) {
      const double values = jobs * depth * static_cast<double>(rows);
      return packed ? values * 2 / kCopyBytesPerCycle
                    : values * (4 + operand.ops_per_value / 2) / kConvertBytesPerCycle;
    };
    const auto to_cycles = [&](double bytes) {
      return bytes / static_cast<double>(sms) / kDramBytesPerCycle;
    };
    const auto packed_bytes = [&](const MatmulOperand& operand) {
      return static_cast<double>(operand.panels * kPanelBytes * terms_);
    };
    const double multiply = jobs * 2 * area * depth / kTensorFlopsPerCycle;
    const double store = jobs * 4 * area / kStoreBytesPerCycle;
    const double dram =
        to_cycles((pack_a ? packed_bytes(a_) : a_.bytes) + (pack_b ? packed_bytes(b_) : b_.bytes) +
                  BytesStored(context_, product_.stores));
    constexpr double kLaunchCycles = 5000;
    const auto packing_bytes = [&](const MatmulOperand& operand, bool packed) {
      const bool in_each_call = packed && !IsConstant(operand.value, context_.buffers);
      return in_each_call ? operand.bytes + packed_bytes(operand) : 0;
    };
    const double packing = packing_bytes(a_, pack_a) + packing_bytes(b_, pack_b);
    const double pack =
        to_cycles(packing) + (packing > 0 ? kLaunchCycles : 0) + (splits > 1 ? kLaunchCycles : 0);
    const double cycles =
        pack + Overlapped({resident > 1 ? Overlapped({multiply, store}) : multiply + store,
                           fetch(a_, pack_a, tile.m) + fetch(b_, pack_b, tile.n / cluster), dram});

    // Converting loaders need what shared memory leaves of L1 for their loads in flight.
    const bool converts = !pack_a || !pack_b;
    Genes genes =
        TensorCoreSeed(context_.target, tile.consumers, converts ? 2 : 1, converts ? 3 : 6);
    SwitchOn(genes, {kBlockTile.m(tile.m), kBlockTile.n(tile.n), kPersistentTiles});
    // A result that is mostly writing goes best along its rows.
    if (product_.k > 256) SwitchOn(genes, {kBlockSwizzle.band(16 / cluster)});
    if (cluster == 1 && jobs > 8 && !converts) SwitchOn(genes, {kDynamicTiles});
    if (converts && product_.k > 256) SwitchOn(genes, {kPrefetchPanels.ahead(2)});
    if (product_.k <= 256) SwitchOn(genes, {kStreamingStores});
    if (pack_a) SwitchOn(genes, {kPackA});
    if (pack_b) SwitchOn(genes, {kPackB});
    if (cluster > 1) SwitchOn(genes, {kClusterPair});
    if (splits > 1) SwitchOn(genes, {kSplitK.ways(splits)});
    if (mask) SwitchOn(genes, {kSkipMaskedTiles});
    if ((!pack_a || Applies(kPackA)) && (!pack_b || Applies(kPackB))) {
      ranking_.Offer({pack_a, pack_b, cluster, tile.consumers, tile.m > tile.n}, cycles, genes);
    }
    if (!converts && (cluster == 1 || !Applies(kDirectCopy) || HasMaps()))
      packed_.Offer({cluster, tile.consumers, tile.m > tile.n}, cycles, genes);
  }

  const ScheduleContext& context_;
  const ContractRegion& product_;
  const OperandMaps& maps_;
  std::vector<TechniqueSpec> specs_;
  MatmulOperand a_;
  MatmulOperand b_;
  int64_t terms_;
  SeedRanking ranking_;
  SeedRanking packed_;
};

}  // namespace

std::vector<Genes> ContractionSeeds(const ScheduleContext& context, const ContractRegion& product,
                                    const OperandMaps& maps) {
  return ContractionSeeder(context, product, maps).Seeds();
}

}  // namespace sce::tensor
