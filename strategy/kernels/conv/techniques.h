// The techniques of convolutions on halo tiles. Without halo_tile, a convolution is an implicit
// matrix product with that kind's techniques.
#pragma once

#include <vector>

#include "strategy/kernels/matmul/techniques.h"
#include "strategy/schedule/genes.h"
#include "strategy/schedule/scheduler.h"

namespace sce::tensor {

inline constexpr struct HaloTileTechnique : Technique {
  TechniqueParameter rows{this, "rows"};
  TechniqueParameter columns{this, "columns"};
  TechniqueParameter run{this, "run"};
  TechniqueParameter min_width{this, "min_width"};
} kHaloTile = {
    {.name = "halo_tile",
     .group = GeneGroup::kTiling,
     .relieves = Bound::kMemory,
     .summary = "Converts a tile of the input and its halo to channels-last 16-bit planes in "
                "shared memory once, and reads every tap and stride phase from there. A tile has "
                "`rows` outputs; a consumer takes `columns` positions in runs of `run`.",
     .condition = "tensor cores, outside the strict class"}};

inline constexpr struct ChannelStageTechnique : Technique {
  TechniqueParameter channels{this, "channels"};
} kChannelStage = {{.name = "channel_stage",
                    .group = GeneGroup::kSharedLayout,
                    .relieves = Bound::kLatency,
                    .summary = "How many input channels one stage of the ring holds.",
                    .condition = "halo_tile"}};

inline constexpr Technique kResidentWeights = {
    .name = "resident_weights",
    .group = GeneGroup::kSharedLayout,
    .relieves = Bound::kMemory,
    .summary = "Keeps all weights in shared memory instead of streaming them for every tile.",
    .condition = "halo_tile, and weights that fit"};

inline constexpr struct StoreRowsTechnique : Technique {
  TechniqueParameter align{this, "align"};
} kStoreRows = {
    {.name = "store_rows",
     .group = GeneGroup::kLoading,
     .relieves = Bound::kMemory,
     .summary = "Writes each output row of a tile without a break, and with align=1 in whole "
                "cache lines, instead of 32 positions of every channel at a time.",
     .condition = "halo_tile, with 1, 2 or 4 outputs along the width for each position"}};

inline constexpr Technique kUnrollWidthTaps = {
    .name = "unroll_width_taps",
    .group = GeneGroup::kAlgorithm,
    .relieves = Bound::kCompute,
    .summary = "Stores the taps along a row as if they were channels, to fill the depth.",
    .condition = "halo_tile, and few input channels"};

inline constexpr struct FoldOutputsTechnique : Technique {
  TechniqueParameter height{this, "height"};
  TechniqueParameter width{this, "width"};
} kFoldOutputs = {{.name = "fold_outputs",
                   .group = GeneGroup::kAlgorithm,
                   .relieves = Bound::kCompute,
                   .summary = "Treats neighbouring outputs as more channels, to fill the rows.",
                   .condition = "halo_tile, and few output channels"}};

inline constexpr Technique kSkipEmptyPhases = {
    .name = "skip_empty_phases",
    .group = GeneGroup::kAlgorithm,
    .relieves = Bound::kCompute,
    .summary = "Does not multiply a stride phase by the rows and planes that no tap joins to it.",
    .condition = "halo_tile, and a transposed convolution"};

inline constexpr struct AlignPhasesTechnique : Technique {
  TechniqueParameter width{this, "width"};
} kAlignPhases = {
    {.name = "align_phases",
     .group = GeneGroup::kAlgorithm,
     .relieves = Bound::kCompute,
     .summary = "Groups the outputs of a transposed convolution so that they read the same inputs: "
                "along the depth and the height, and with width=1 along the width too.",
     .condition = "halo_tile, no pool, and a padding that puts the phases out of step"}};

inline constexpr Technique kTf32Halo = {
    .name = "tf32_halo",
    .group = GeneGroup::kMathUnit,
    .relieves = Bound::kCompute,
    .summary =
        "Keeps the halo tile and the weights as TF32, at half the rate of 16 bits. Only "
        "infinities and NaN then need the wide kernel.",
    .condition = "halo_tile, sm_90, and 8 or more float32 channels that the program computes",
    .ptx_evidence = R"(\.tf32\.tf32)"};

inline constexpr Technique kEarlyEpilogue = {
    .name = "early_epilogue",
    .group = GeneGroup::kAlgorithm,
    .relieves = Bound::kCompute,
    .summary =
        "Applies the bias, norm and activation while a thread's sums are of two channels, so "
        "that it loads their factors once.",
    .condition = "halo_tile, and an epilogue that begins alike at every position"};

inline constexpr Technique kSplitPhases = {
    .name = "split_phases",
    .group = GeneGroup::kAlgorithm,
    .relieves = Bound::kCompute,
    .summary = "Makes each stride phase a plain convolution, in a launch of its own.",
    .condition =
        "a transposed convolution of up to four phases, in 16 bits with its channels last"};

inline constexpr Technique kRegroupInput = {
    .name = "regroup_input",
    .group = GeneGroup::kAlgorithm,
    .relieves = Bound::kMemory,
    .summary =
        "First rewrites the input with its channels last, and each square of stride by "
        "stride pixels as one, so that an implicit product can copy it.",
    .condition =
        "16 bits, a result with its channels last, and input channels that are few or apart"};

bool HaloApplies(const ScheduleContext& context);
// Whether float16 would hold the input only by luck, and so is never its format.
bool AvoidsHalf(const ScheduleContext& context);
// The values of channel_stage.
std::vector<int64_t> StageChannels(const ConvRegion& conv);
// Those of a convolution with halo_tile.
std::vector<TechniqueSpec> HaloTechniques(const ScheduleContext& context);
std::vector<TechniqueSpec> ConvTechniques(const ScheduleContext& context);
// Those without halo_tile and regroup_input.
std::vector<Genes> ImplicitSeeds(const ScheduleContext& context);
std::vector<Genes> ConvSeeds(const ScheduleContext& context);

}  // namespace sce::tensor
