#include "strategy/kernels/conv/techniques.h"

#include <algorithm>

#include "strategy/kernels/conv/atomic_pool.h"
#include "strategy/kernels/conv/conv_rewrite.h"
#include "strategy/kernels/conv/regrouped_input.h"
#include "strategy/kernels/conv/stride_phases.h"
#include "strategy/kernels/matmul/tensor_cores.h"

namespace sce::tensor {

bool HaloApplies(const ScheduleContext& context) {
  const DType type = std::get<ConvRegion>(context.region).operand_type;
  return TensorCoresTake(context.target, type) &&
         (type != DType::kF32 || context.precision == Precision::kTf32);
}

std::vector<int64_t> StageChannels(const ConvRegion& conv) {
  if (conv.in_channels < 8) return {conv.in_channels};
  std::vector<int64_t> channels = {8};
  while (channels.back() < std::min<int64_t>(64, conv.in_channels))
    channels.push_back(2 * channels.back());
  return channels;
}

namespace {

std::vector<TechniqueSpec> OwnTechniques(const ScheduleContext& context) {
  const ConvRegion& conv = std::get<ConvRegion>(context.region);
  const bool halo = HaloApplies(context);
  const int64_t group_outputs = conv.out_channels / conv.groups;
  return {
      OfferIf(
          halo, kHaloTile,
          {kHaloTile.rows.Among({64, 128}), kHaloTile.columns.Among({64, 128, 256}),
           kHaloTile.run.Among({64, 128, 256}), kHaloTile.min_width.Among({8, 32, 64, 128, 256})}),
      OfferIf(halo, kChannelStage, {kChannelStage.channels.Among(StageChannels(conv))}),
      OfferIf(halo, kResidentWeights),
      OfferIf(halo, kStoreRows, {kStoreRows.align.Among({0, 1})}),
      OfferIf(halo && conv.in_channels < 8, kUnrollWidthTaps),
      OfferIf(halo && group_outputs < 128, kFoldOutputs,
              {kFoldOutputs.height.Among({1, 2, 4, 8}), kFoldOutputs.width.Among({1, 2, 4})}),
      OfferIf(halo && conv.transposed, kSkipEmptyPhases),
      OfferIf(RegroupingApplies(context), kRegroupInput),
      OfferIf(PhasesApply(context), kSplitPhases),
  };
}

}  // namespace

std::vector<TechniqueSpec> HaloTechniques(const ScheduleContext& context) {
  std::vector<TechniqueSpec> specs = OwnTechniques(context);
  const DType type = std::get<ConvRegion>(context.region).operand_type;
  std::ranges::move(TensorCoreTechniques(context, type), std::back_inserter(specs));
  return specs;
}

std::vector<TechniqueSpec> ConvTechniques(const ScheduleContext& context) {
  if (std::get<ConvRegion>(context.region).pool)
    return ConvTechniques(AtomicPool(context).Merging());
  std::vector<TechniqueSpec> specs = OwnTechniques(context);
  for (TechniqueSpec& spec :
       ContractionTechniques(context, AsContraction(std::get<ConvRegion>(context.region)))) {
    spec.required = spec.required && !HaloApplies(context);
    specs.push_back(std::move(spec));
  }
  if (!RegroupingApplies(context)) return specs;
  const std::vector<TechniqueSpec> regrouped = RegroupedTechniques(context);
  for (size_t i = OwnTechniques(context).size(); i < specs.size(); ++i) {
    if (regrouped.at(i).applies) specs[i] = regrouped[i];
  }
  return specs;
}

}  // namespace sce::tensor
