// The tensor-core convolution of strategy/kernels/conv/conv.cuh, with every choice made.
#pragma once

#include <optional>
#include <vector>

#include "strategy/kernels/conv/conv_layout.h"
#include "strategy/kernels/matmul/tensor_cores.h"

namespace sce::tensor {

struct HaloChoices {
  LayoutChoices layout;
  Roles roles;
  int64_t row_blocks;  // Of 64 rows, in a tile.
  int64_t runs;        // Of each consumer.
  int64_t run_length;
  int64_t min_width;  // Of the tile, where the grid is that wide.
  int64_t input_slots;
  bool resident_weights;
  bool skip_empty_rows;
  bool early_epilogue;
  bool streaming_stores;
  bool store_rows;
  bool align_lines;
};

struct HaloConv {
  HaloChoices choices;  // Input slots and resident weights as shared memory allows.
  ConvLayout layout;
  HaloTile tile;
  int64_t batch_steps;  // Between two waits for weights.
  int64_t stage_steps;  // Padded to whole batches.
  int64_t weight_slots;
  int64_t row_tiles;
  std::vector<int32_t> row_tile_has_taps;
  // For each row tile, a bit for each batch of a stage that has taps for it. Empty if they take
  // all.
  std::vector<int32_t> live_batches;
  Extent jobs;
  int64_t shared_bytes;
  double cycles;  // A rough count, only for comparing layouts and tiles.

  int64_t PlaneUnits() const;
  int64_t StripRows() const;  // As in conv_depthwise.cuh.
  int64_t StepBytes() const { return 2048 * choices.row_blocks; }
  int64_t WeightBytes() const;
  double LiveJobs() const;
  double LiveSteps() const;  // Of a stage of such a job, on average.
};

// Reads the choices, and repairs those that do not go together.
HaloChoices ResolveHaloChoices(const ConvRegion& conv, GeneReader& genes);

// Chooses the tile's shape. Empty if the layout is impossible or no tile fits in shared memory.
std::optional<HaloConv> FitHaloConv(const ScheduleContext& context, const ConvRegion& conv,
                                    const HaloChoices& choices);

// Appends the kernel that packs the weights and the convolution itself.
void AddHaloKernels(const ScheduleContext& context, const ConvRegion& conv, const HaloConv& fit,
                    const OperandFormat& format, const std::optional<JobCounter>& counter,
                    PlanBuilder& builder);

// What a halo kernel is fitted to. In TF32 each input channel has the place of two.
ConvRegion AsLaidOut(ConvRegion conv, const OperandFormat& format);

}  // namespace sce::tensor
