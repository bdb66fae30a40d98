// The genes of a window region, as plain fields.
#pragma once

#include "strategy/kernels/window/techniques.h"
#include "strategy/kernels/window/view.h"
#include "strategy/schedule/gene_reader.h"

namespace sce::window {

inline constexpr int kRegistersPerSm = 65536;

// The defaults are the plain kernel. techniques.h says what each field means.
struct Choice {
  static Choice From(const GeneReader& genes);
  Genes ToGenes() const;

  int threads = 256;
  int blocks_per_sm = 1;
  int split = 1;
  int columns = 1;
  int rows = 1;
  int lanes = 0;  // 0 leaves it to the width of the rows.
  int planes = 1;
  int unroll = 1;
  int steps = 1;
  int look_ahead = 0;
  bool sliding = false;
  bool separable = false;
  bool across_planes = false;
  bool vectors = false;
  bool prefetch = false;
  bool shuffle = false;
  bool streaming = false;
  bool shared_halo = false;
  bool aligned_stores = false;
  bool whole_planes = false;
};

// The lanes, at most `limit`, that cover a row of `items` with the least waste.
int LanesFor(int64_t items, int limit);

}  // namespace sce::window
