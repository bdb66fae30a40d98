// The genes of a window region, as plain fields.
#pragma once

#include <string>
#include <vector>

#include "strategy/kernels/window/view.h"
#include "strategy/schedule/technique.h"

namespace sce::window {

inline constexpr int kWarp = 32;
inline constexpr int kMaxThreads = 1024;
inline constexpr int kRegistersPerSm = 65536;

// The defaults are the plain kernel. TechniquesFor says what each field means.
struct Choice {
  // Brings every parameter into its range, and ignores techniques of other kinds.
  static Choice From(const Genes& genes);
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

std::vector<TechniqueSpec> TechniquesFor(const ScheduleContext& context);
std::vector<Genes> SeedsFor(const ScheduleContext& context);

}  // namespace sce::window
