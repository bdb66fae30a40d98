#include "strategy/kernels/conv/techniques.h"

#include <algorithm>

#include "strategy/kernels/conv/conv_axis.h"
#include "strategy/kernels/conv/conv_epilogue.h"
#include "strategy/kernels/conv/conv_rewrite.h"
#include "strategy/kernels/conv/regrouped_input.h"
#include "strategy/kernels/conv/stride_phases.h"
#include "strategy/kernels/conv/two_steps.h"
#include "strategy/kernels/matmul/raised_input.h"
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

bool Tf32HaloApplies(const ScheduleContext& context) {
  const ConvRegion& conv = std::get<ConvRegion>(context.region);
  return HaloApplies(context) && context.target.HasWgmma() && conv.operand_type == DType::kF32 &&
         conv.in_channels >= 8 && HasComputedInput(context);
}

bool HasPhasesOutOfStep(const ConvRegion& conv) {
  constexpr int64_t kLongestStride = 16;
  return conv.transposed && !conv.pool &&
         std::ranges::any_of(conv.axes, [](const WindowAxis& axis) {
           return axis.stride <= kLongestStride && MakeAlignedGridAxis(axis, 1, false).lead > 0;
         });
}

// A reduction by channel has the sums in those same registers anyway.
bool HasEarlyValue(const ScheduleContext& context) {
  ConvRegion conv = WithMergedAxes(std::get<ConvRegion>(context.region));
  const Store* fold = CombiningStore(conv.stores);
  return !TwoSteps::AreNeeded(conv) &&
         (conv.stores.size() > 1 || fold == nullptr || !ReducesByChannel(*fold)) &&
         TakeEarlyValue(context, conv.stores) != nullptr;
}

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
      OfferIf(halo && HasPhasesOutOfStep(conv), kAlignPhases, {kAlignPhases.width.Among({0, 1})}),
      OfferIf(halo && HasEarlyValue(context), kEarlyEpilogue),
      OfferIf(Tf32HaloApplies(context), kTf32Halo),
      OfferIf(RegroupingApplies(context), kRegroupInput),
      OfferIf(PhasesApply(context), kSplitPhases),
  };
}

}  // namespace

bool AvoidsHalf(const ScheduleContext& context) {
  return std::get<ConvRegion>(context.region).input_is_exponential && Tf32HaloApplies(context);
}

std::vector<TechniqueSpec> HaloTechniques(const ScheduleContext& context) {
  std::vector<TechniqueSpec> specs = OwnTechniques(context);
  const DType type = std::get<ConvRegion>(context.region).operand_type;
  std::ranges::move(TensorCoreTechniques(context, type), std::back_inserter(specs));
  return specs;
}

std::vector<TechniqueSpec> ConvTechniques(const ScheduleContext& context) {
  const auto of_product = [](const ScheduleContext& own) {
    return ContractionTechniques(own, AsContraction(std::get<ConvRegion>(own.region)));
  };
  std::vector<TechniqueSpec> specs = OwnTechniques(context);
  for (TechniqueSpec& spec : TwoSteps::AreNeeded(std::get<ConvRegion>(context.region))
                                 ? of_product(TwoSteps(context).First())
                                 : of_product(context)) {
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
