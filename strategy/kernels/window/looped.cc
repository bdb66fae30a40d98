// Plans the kernels of strategy/kernels/window/looped.cuh.
#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "strategy/kernels/window/kernel.h"
#include "strategy/kernels/window/parameters.cuh"

namespace sce::window {
namespace {

// Finding an item's position takes three divisions by constants, and the bounds of its window.
constexpr double kItemOps = 30;
constexpr double kLoadOps = 4;

}  // namespace

KernelPlan PlanLooped(const View& view, Choice& choice, GeneReader& genes) {
  const auto segment_for = [&] {
    const int limit = choice.vectors ? view.aligned_input_vector : 1;
    return SegmentShape(view.columns, choice.columns,
                        PowerOfTwoIn(choice.columns * view.columns.stride, limit));
  };
  if (choice.split > 1 && choice.columns > 1) {
    choice.columns = 1;
    genes.Explain(kRegisterTile, "split_window spreads one output over lanes");
  }
  while (choice.columns > 1 && segment_for().length > kMaxSegment) {
    choice.columns /= 2;
    genes.Explain(kRegisterTile.columns, "its inputs do not fit in registers");
  }
  const bool tiled = choice.columns > 1;
  const SegmentShape segment = tiled ? segment_for() : SegmentShape();
  const int write_width =
      choice.vectors ? PowerOfTwoIn(choice.columns, view.aligned_output_vector) : 1;
  if (choice.vectors && segment.width == 1 && write_width == 1) {
    choice.vectors = false;
    genes.Explain(kVectorAccess, "no thread covers an aligned vector");
  }

  KernelPlan kernel = StartKernel(view, view.slices, choice, kMaxSegment + kWarp);
  kernel.header = "window/looped.cuh";
  kernel.skeleton = tiled ? "window::each_tile" : "window::each_output";
  const Extent items = view.planes * view.slices.output * view.rows.output *
                       CeilDiv(view.columns.output, choice.columns);
  kernel.blocks = CeilDiv(items * choice.split, choice.threads);
  kernel.types.push_back(
      {"Count", (kernel.blocks * choice.threads).most() <= UINT32_MAX ? "unsigned" : "uint64_t"});
  AddInputs(view, segment.width, kernel);
  AddOutput(view, write_width, choice.streaming, kernel);

  const int64_t lines = view.slices.kernel * view.rows.kernel;
  int64_t lines_at_once = 1;
  if (tiled) {
    lines_at_once = std::clamp<int64_t>(48 / segment.length, 1, lines);
    kernel.types.push_back({"ThreadColumns", "Columns"});
    AddSegment(segment, choice.columns, kernel);
    AddParameters(kernel,
                  EachTileParameters{
                      .kWriteWidth = write_width, .kUnroll = lines_at_once, .kShuffle = false});
  } else {
    AddParameters(kernel, EachOutputParameters{.kSplit = choice.split});
  }

  const auto outputs = static_cast<double>(view.planes * view.OutputPlane());
  const auto row_values = static_cast<double>(PositionsRead(view.columns, choice.columns));
  const double weight_loads = view.weight ? static_cast<double>(view.columns.kernel) : 0;
  const double line_ops = row_values * (kLoadOps / segment.width + PrologueOps(view)) +
                          weight_loads + static_cast<double>(view.columns.kernel * choice.columns);
  kernel.work.scalar_ops = static_cast<double>(items) *
                               (kItemOps * choice.split + static_cast<double>(lines) * line_ops) +
                           outputs * (1 + EpilogueOps(view));
  // L1 holds what neighbours along a row share, but a block seldom spans the window's rows.
  const auto row_inputs = static_cast<double>(view.columns.input * view.input_bytes);
  kernel.work.l2_bytes =
      std::max(kernel.work.dram_bytes,
               outputs * (view.output_bytes + static_cast<double>(lines) * row_inputs /
                                                  static_cast<double>(view.columns.output)));
  const int64_t own_columns = std::min(view.columns.stride, view.columns.kernel) * choice.columns;
  kernel.work.bytes_in_flight_per_thread = static_cast<double>(
      std::min<int64_t>(CeilDiv(own_columns, choice.split), 8) * lines_at_once * view.input_bytes);
  return kernel;
}

}  // namespace sce::window
