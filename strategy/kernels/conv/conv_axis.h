// One axis of a convolution, rewritten as a dense convolution with unit stride on a coarse grid.
//
// Grid position q makes the outputs q * phases + phase, from the inputs q * input_step + offset.
// That one form covers a strided convolution (input_step > 1), a transposed one (phases > 1), and
// folding neighbouring outputs into the matrix rows when there are too few output channels.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "strategy/ir/region.h"

namespace sce::tensor {

struct GridAxis {
  WindowAxis window;
  int64_t phases;
  int64_t input_step;
  int64_t positions;
  // tap * dilation = padding + offset * tap_per_offset + phase * tap_per_phase.
  int64_t tap_per_offset;
  int64_t tap_per_phase;
  // Each offset that a tap reads is residues[r] + shift * input_step. The loader stores one copy
  // of the grid for each residue, and a shift is then only a change of address.
  std::vector<int64_t> residues;
  int64_t max_shift;
  int64_t lead = 0;  // Outputs that the grid makes before the first real one. `window` has them.

  // Whether some tap connects the two.
  bool HasTap(int64_t offset, int64_t phase) const;
  bool Reads(int64_t offset) const;
  bool PhaseHasTaps(int64_t phase) const;
};

// `fold` neighbouring groups of outputs share a grid position. With `unroll`, every offset gets a
// copy of its own and nothing is shifted, which fills the matrix depth when channels are few.
GridAxis MakeGridAxis(const WindowAxis& window, bool transposed, int64_t fold, bool unroll);
// The axis of a transposed convolution, started as many outputs early as makes the phases of one
// grid position read the fewest inputs. With a kernel of 4, a stride of 2 and a padding of 1, both
// then read the same two, and not three between them.
GridAxis MakeAlignedGridAxis(const WindowAxis& window, int64_t fold, bool unroll);

}  // namespace sce::tensor
