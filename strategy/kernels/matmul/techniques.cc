#include "strategy/kernels/matmul/techniques.h"

#include <algorithm>

#include "strategy/kernels/matmul/epilogue.h"
#include "strategy/kernels/matmul/few_rows.h"
#include "strategy/kernels/matmul/matmul_kernels.h"
#include "strategy/kernels/matmul/raised_input.h"

namespace sce::tensor {

std::vector<TechniqueSpec> TensorCoreTechniques(const ScheduleContext& context,
                                                DType operand_type) {
  const Target& target = context.target;
  const bool usable = TensorCoresTake(target, operand_type);
  const bool narrows = usable && operand_type == DType::kF32;
  const bool strict = context.precision == Precision::kStrict;
  return {
      OfferIf(usable, kTensorCores),
      OfferIf(usable && target.HasWgmma(), kWgmma),
      OfferIf(narrows && !strict, kHalfOperands),
      OfferIf(narrows && !strict && HasComputedInput(context), kRaisedInput,
              {kRaisedInput.bits.Among({4, 8, 12})}),
      OfferIf(narrows && (strict || std::holds_alternative<ContractRegion>(context.region) ||
                          HasComputedInput(context)),
              kSplitProducts, {kSplitProducts.terms.Among({strict ? 6 : 3})}),
      OfferIf(usable, kWarpSpecialization,
              {kWarpSpecialization.consumers.Among({1, 2}),
               kWarpSpecialization.producers.Among({1, 2})}),
      OfferIf(usable, kDynamicTiles),
      OfferIf(usable, kMultiStage, {kMultiStage.stages.Among({2, 3, 4, 5, 6})}),
      OfferIf(usable, kAsyncCopy),
      OfferIf(usable && target.HasBulkCopy(), kBulkCopy),
      OfferIf(usable, kStreamingStores),
  };
}

std::vector<TechniqueSpec> ContractionTechniques(const ScheduleContext& context,
                                                 const ContractRegion& product) {
  const bool bytes = TakesBytes(context, product);
  const bool widens = TensorCoresTake(context.target, product.operand_type);
  const bool tensor = widens || bytes;
  // Packing an operand that repeats its source, as a convolution's windows do, could fill the card.
  const auto packs = [&](bool first) {
    constexpr double kSmallBytes = 1 << 28;
    const MatmulOperand operand(context, product, first);
    const auto packed_bytes = static_cast<double>(operand.panels * kPanelBytes);
    return widens && packed_bytes <= std::max(2 * operand.bytes, kSmallBytes);
  };
  const bool copies_a = MatmulOperand(context, product, true).copyable;
  const bool copies_b = MatmulOperand(context, product, false).copyable;
  // Partial sums are written and read back once for every split.
  constexpr int64_t kMaxPartialSums = int64_t{1} << 26;
  std::vector<int64_t> ways = {2, 3, 4, 6, 8, 11, 16, 22, 33, 44, 66};
  // As in a filter's gradient, of one tile.
  if (product.k.least() >= 1 << 15) ways.push_back(132);
  const int64_t sums = (product.batch * product.m * product.n).most();
  while (ways.size() > 1 && sums > kMaxPartialSums / ways.back()) ways.pop_back();
  const std::vector<int64_t> sides = {16, 32, 64, 128, 192, 256};
  std::vector<int64_t> heights = sides;
  if (copies_a || copies_b) heights.push_back(320);

  std::vector<TechniqueSpec> specs = {
      Offer(kBlockTile, {kBlockTile.m.Among(heights), kBlockTile.n.Among(sides)}),
      Offer(kPaddedTiles),
      OfferIf(tensor, kSwizzledPanels),
      OfferIf(packs(true), kPackA),
      OfferIf(packs(false), kPackB),
      OfferIf(bytes || (tensor && (copies_a || copies_b) && (copies_a || packs(true)) &&
                        (copies_b || packs(false))),
              kDirectCopy),
      OfferIf(tensor && product.k.most() > kPanelSide, kPrefetchPanels,
              {kPrefetchPanels.ahead.Among({1, 2, 4})}),
      OfferIf(tensor, kPersistentTiles),
      OfferIf(tensor, kBlockSwizzle, {kBlockSwizzle.band.Among({2, 4, 8, 16, 32})}),
      OfferIf(tensor && context.target.HasClusters(), kClusterPair),
      OfferIf(sums <= kMaxPartialSums / ways.back() && CombiningStore(product.stores) == nullptr,
              kSplitK, {kSplitK.ways.Among(ways)}),
      OfferIf(tensor && product.k.most() > kPanelSide, kStreamK),
      OfferIf(tensor && context.target.HasWgmma(), kPingPong),
      OfferIf(tensor && !PlainStores(product.stores).empty(), kRolledEpilogue),
      OfferIf(tensor && EpilogueOperand(context, product) != nullptr, kPrefetchEpilogue),
      OfferIf(tensor && MaskedTileOrder(product, 128, 128).has_value(), kSkipMaskedTiles),
      OfferIf(FewRowsApplies(context, product), kWeightsInRegisters),
      OfferIf(FewRowsApplies(context, product), kResidentRows,
              {kResidentRows.warps.Among({8, 12, 16, 20, 24, 28, 32}),
               kResidentRows.blocks.Among({1, 2, 4}), kResidentRows.loads.Among({1, 2, 4})}),
      OfferIf(TakesTf32(context, product), kTf32Operands, {kTf32Operands.turned.Among({0, 1})}),
      OfferIf(widens && product.operand_type == DType::kF32 &&
                  context.precision == Precision::kTf32 &&
                  std::holds_alternative<ContractRegion>(context.region) &&
                  CombiningStore(product.stores) == nullptr,
              kTf32Fragments),
      OfferIf(bytes, kByteOperands, {kByteOperands.promote.Among({0, 1, 2, 4, 8})}),
  };
  std::ranges::move(TensorCoreTechniques(context, bytes ? DType::kF16 : product.operand_type),
                    std::back_inserter(specs));
  return specs;
}

}  // namespace sce::tensor
