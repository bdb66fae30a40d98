#include "strategy/kernels/attention/techniques.h"

#include <algorithm>

#include "strategy/ir/attention_mask.h"
#include "strategy/kernels/attention/attention.h"
#include "strategy/kernels/attention/operands.h"

namespace sce::tensor {

std::vector<TechniqueSpec> AttentionTechniques(const ScheduleContext& context) {
  const AttentionRegion& attention = std::get<AttentionRegion>(context.region);
  const bool tensor = TensorCoresTake(context.target, attention.operand_type);
  std::vector<TechniqueSpec> specs = ContractionTechniques(context, ScoreProduct(attention, 0));
  std::erase_if(specs, [](const TechniqueSpec& spec) {
    return spec.name == kSplitK.name || spec.name == kBlockSwizzle.name ||
           spec.name == kDirectCopy.name || spec.name == kWeightsInRegisters.name ||
           spec.name == kResidentRows.name || spec.name == kStreamK.name ||
           spec.name == kPingPong.name || spec.name == kPrefetchEpilogue.name ||
           spec.name == kRolledEpilogue.name;
  });
  constexpr int64_t kMostQueryTiles = 4096;  // Their ranges of keys live in constant memory.
  const auto spec = [&](const Technique& technique) -> TechniqueSpec& {
    return *std::ranges::find(specs, technique.name, &TechniqueSpec::name);
  };
  spec(kSkipMaskedTiles).applies = tensor && attention.has_softmax &&
                                   attention.queries.most() <= kMostQueryTiles * kPanelSide &&
                                   !Collect(attention.score, Op::kSelect).empty();
  std::erase_if(spec(kBlockTile).parameters[0].values, [](int64_t m) { return m > 256; });
  const bool packs = tensor && !SizesVary(attention) && attention.total_stores.empty();
  spec(kPackA).applies = spec(kPackB).applies = tensor;
  specs.push_back(OfferIf(packs && OnlineAttentionFits(context), kOnlineSoftmax,
                          {kOnlineSoftmax.slice.Among({64, 128, 192, 256})}));
  specs.push_back(OfferIf(packs && attention.has_softmax, kTwoPassSoftmax));
  const bool direct = HeadFitsRegisters(context);
  // Each share is written and read back.
  constexpr int64_t kMostShareValues = int64_t{1} << 26;
  std::vector<int64_t> ways = {1, 2, 3, 4, 6, 8, 12, 16, 24, 33, 48, 66, 99, 132, 264};
  const int64_t outputs = (attention.batch * attention.queries * attention.value_depth).most();
  while (ways.size() > 1 && outputs > kMostShareValues / ways.back()) ways.pop_back();
  specs.push_back(
      OfferIf(direct && attention.total_stores.empty(), kSplitKeys, {kSplitKeys.ways.Among(ways)}));
  specs.push_back(OfferIf(direct && GroupSize(attention) > 1, kGroupedHeads));
  specs.push_back(OfferIf(direct && context.target.HasWgmma(), kOverlapSoftmax));
  specs.push_back(OfferIf(direct && context.target.HasWgmma(), kPingPong));
  specs.push_back(
      OfferIf(direct && context.target.HasWgmma() && AttentionMask(attention).by_data->uses_data,
              kScanMask));
  return specs;
}

}  // namespace sce::tensor
