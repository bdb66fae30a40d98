// A window region as its skeletons see it: planes of slices, rows and columns.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "strategy/schedule/scheduler.h"

namespace sce::window {

// The largest power of two, up to `limit`, that divides `value`.
int PowerOfTwoIn(int64_t value, int limit);

inline int64_t SpanOf(const WindowAxis& axis) { return (axis.kernel - 1) * axis.dilation + 1; }
// How far the windows of `outputs` neighbouring outputs reach together, and how many of those
// positions a tap reads.
int64_t ReachOf(const WindowAxis& axis, int64_t outputs);
int64_t PositionsRead(const WindowAxis& axis, int64_t outputs);
std::string AxisType(const WindowAxis& axis);

// Slices are the outermost axis that the region has: a volume's depth or an image's height. Only a
// volume has rows. Expressions are over (plane, slice, row, column).
struct View {
  // With `across_planes`, which needs CanSlideAcrossPlanes, the planes become the slices of one.
  View(const ScheduleContext& context, bool across_planes);

  bool CanSlideAcrossPlanes() const { return is_line && !weight && !planes.varies(); }
  int64_t Taps() const { return slices.kernel * rows.kernel * columns.kernel; }
  int64_t InputPlane() const { return slices.input * rows.input * columns.input; }
  int64_t OutputPlane() const { return slices.output * rows.output * columns.output; }
  int ValueBytes() const { return SizeOf(input->type); }

  Extent planes;
  WindowAxis slices;
  WindowAxis rows;
  WindowAxis columns;
  bool is_volume;
  bool is_line;  // It has columns only.
  bool is_max;
  Expr input;
  Expr weight;
  std::vector<Store> stores;

  // For each element, summed over the tensors that move with it.
  int input_bytes = 0;
  int output_bytes = 0;
  // The most neighbours that one access can move, and how many of them every row's alignment
  // allows.
  int input_vector = 1;
  int output_vector = 1;
  int aligned_input_vector = 1;
  int aligned_output_vector = 1;
};

}  // namespace sce::window
