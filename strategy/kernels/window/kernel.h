// The parts of a kernel's plan that all window skeletons share.
#pragma once

#include "strategy/kernels/window/choice.h"
#include "strategy/schedule/plan.h"

namespace sce::window {

// The piece of an input row that a thread holds for `outputs` outputs, in chunks of `width`.
struct SegmentShape {
  SegmentShape() = default;
  SegmentShape(const WindowAxis& axis, int outputs, int width);

  int width = 1;
  int64_t lead = 0;    // Columns before the thread's own first.
  int64_t length = 0;  // All of them.
};

// Segments are unrolled, so longer ones cost too much to compile.
inline constexpr int64_t kMaxSegment = 96;

// A plan with the region's axes, types and weights. `slices` stands in for the view's, and no
// thread's input coordinate is more than `overshoot` past the last output's window.
KernelPlan StartKernel(const View& view, const WindowAxis& slices, const Choice& choice,
                       int64_t overshoot);
void AddSegment(const SegmentShape& segment, int columns, KernelPlan& kernel);
// input1, input2 and so on up to `width`.
void AddInputs(const View& view, int width, KernelPlan& kernel);
// input_offset and args.requested, for an input that is a bare load.
void AddInputAddress(const View& view, KernelPlan& kernel);
void AddOutput(const View& view, int width, bool streaming, KernelPlan& kernel);
// offset_in_line: where in its cache line the first store of a position falls, in elements.
void AddOffsetInLine(const View& view, KernelPlan& kernel);
// input_run and output_run, over all planes' elements as one run.
void AddRuns(const View& view, int input_width, int output_width, bool streaming,
             KernelPlan& kernel);

// Instructions for each element in the fused work before and after the window.
double PrologueOps(const View& view);
double EpilogueOps(const View& view);

// The kernel with loops over the taps. Drops from `choice` what that kernel cannot do.
KernelPlan PlanLooped(const View& view, Choice& choice, GeneReader& genes);

}  // namespace sce::window
