// Plans the kernel of strategy/kernels/window/sliding.cuh.
#pragma once

#include <string>
#include <vector>

#include "strategy/kernels/window/kernel.h"

namespace sce::window {

bool CanSeparate(const View& view);
bool HasSmallPlanes(const View& view);

// Every size that follows from a choice whose threads are laid out, whether it fits or not.
struct SlidingLayout {
  SlidingLayout(const View& view, const Choice& choice);

  WindowAxis slices;          // For a line, the pieces that it is cut into.
  WindowAxis thread_columns;  // What is reduced in registers.
  bool is_line = false;
  int slice_groups = 1;
  int row_groups = 1;
  int64_t block_slices = 1;
  int64_t block_rows = 1;
  int64_t block_columns = 1;  // 0 if a separable window is wider than the block.
  int64_t slice_tiles = 1;
  int64_t row_tiles = 1;
  int64_t column_tiles = 1;
  Extent blocks = 1;

  SegmentShape segment;
  int input_width = 1;   // Of loads from global memory.
  int write_width = 1;   // Of results leaving registers.
  int output_width = 1;  // Of stores to global memory.
  bool whole_rows = false;
  int origin_alignment = 1;
  bool load_overlap_with_step = false;

  int64_t halo_slices = 0;
  int64_t halo_rows = 0;
  int64_t halo_lead = 0;
  int64_t halo_pitch = 0;
  int64_t source_values = 0;  // In shared memory.
  int64_t exchange_lead = 0;
  int64_t exchange_pitch = 0;
  int64_t sink_offset_bytes = 0;
  int64_t shared_bytes = 0;

  int64_t step_rows = 0;  // Segments that a step loads.
  // Estimates.
  int64_t segment_values = 0;
  int64_t registers = 0;
  int64_t step_instructions = 0;
  int64_t overlap_instructions = 0;

 private:
  void TileColumns(const View& view, const Choice& choice);
  void ChooseWidths(const View& view, const Choice& choice);
  void PlaceShared(const View& view, const Choice& choice);
  void Estimate(const View& view, const Choice& choice);
};

// Makes `choice` legal for the sliding kernel, or returns false if no tile of this window fits.
bool FitSliding(const View& view, const Target& target, Choice& choice, GeneReader& genes);
// For a choice that FitSliding has accepted.
KernelPlan PlanSliding(const View& view, const Choice& choice);

}  // namespace sce::window
