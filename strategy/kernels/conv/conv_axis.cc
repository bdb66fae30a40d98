#include "strategy/kernels/conv/conv_axis.h"

#include <algorithm>
#include <set>

#include "base/arithmetic.h"

namespace sce::tensor {

bool GridAxis::HasTap(int64_t offset, int64_t phase) const {
  const int64_t reach = window.padding + offset * tap_per_offset + phase * tap_per_phase;
  return reach >= 0 && reach % window.dilation == 0 && reach / window.dilation < window.kernel;
}

bool GridAxis::Reads(int64_t offset) const {
  for (int64_t phase = 0; phase < phases; ++phase) {
    if (HasTap(offset, phase)) return true;
  }
  return false;
}

bool GridAxis::PhaseHasTaps(int64_t phase) const {
  for (int64_t tap = 0; tap < window.kernel; ++tap) {
    const int64_t reach = tap * window.dilation - window.padding - phase * tap_per_phase;
    if (reach % tap_per_offset == 0) return true;
  }
  return false;
}

GridAxis MakeGridAxis(const WindowAxis& window, bool transposed, int64_t fold, bool unroll) {
  GridAxis axis{.window = window};
  axis.phases = transposed ? window.stride * fold : fold;
  axis.input_step = transposed ? fold : window.stride * fold;
  axis.positions = CeilDiv(window.output, axis.phases);
  axis.tap_per_offset = transposed ? -window.stride : 1;
  axis.tap_per_phase = transposed ? 1 : -window.stride;

  std::set<int64_t> offsets;
  for (int64_t phase = 0; phase < axis.phases; ++phase) {
    for (int64_t tap = 0; tap < window.kernel; ++tap) {
      const int64_t reach = tap * window.dilation - window.padding - phase * axis.tap_per_phase;
      if (reach % axis.tap_per_offset == 0) offsets.insert(reach / axis.tap_per_offset);
    }
  }
  axis.max_shift = 0;
  for (const int64_t offset : offsets) {
    const auto copy = std::ranges::find_if(axis.residues, [&](int64_t residue) {
      return !unroll && (offset - residue) % axis.input_step == 0;
    });
    if (copy == axis.residues.end()) {
      axis.residues.push_back(offset);
    } else {
      axis.max_shift = std::max(axis.max_shift, (offset - *copy) / axis.input_step);
    }
  }
  return axis;
}

GridAxis MakeAlignedGridAxis(const WindowAxis& window, int64_t fold, bool unroll) {
  const auto started_early = [&](int64_t lead, int64_t own_fold, bool own_unroll) {
    WindowAxis longer = window;
    longer.padding -= lead;
    longer.output += lead;
    GridAxis axis = MakeGridAxis(longer, true, own_fold, own_unroll);
    axis.lead = lead;
    return axis;
  };
  const auto inputs_read = [&](int64_t lead) {
    return started_early(lead, 1, true).residues.size();
  };
  int64_t best = 0;
  for (int64_t lead = 1; lead < window.stride; ++lead) {
    if (inputs_read(lead) < inputs_read(best)) best = lead;
  }
  return started_early(best, fold, unroll);
}

}  // namespace sce::tensor
