// How a convolution on a grid (conv_axis.h) is laid out as a matrix product.
//
// Rows are (depth and height phase, output channel, width phase). A slab is the 16 rows of one
// warp: whole channels with all their width phases, so that the warp can write whole output rows.
// With a pool, a slab has all phases of its channels instead, as (phase, channel).
// Columns are grid positions. The depth is cut into stages of a few input channels; a stage holds
// planes, each 8 (width residue, channel) values for every position of the tile and its halo.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "strategy/kernels/conv/conv_axis.h"

namespace sce::tensor {

using Triple = std::array<int64_t, 3>;  // Depth, height, width.

// Eight matrix columns of the weights: one plane, read at one shift. Two make a step.
struct Chunk {
  int64_t site;   // Which (depth residue, height residue).
  int64_t plane;  // Within the site.
  Triple shift;
};

struct ConvLayout {
  std::array<GridAxis, 3> axes;
  // Small groups are merged into one block-diagonal product, a bundle.
  int64_t bundles;
  int64_t bundle_inputs;
  int64_t bundle_outputs;
  int64_t slab_channels;
  int64_t slabs_per_phase;
  int64_t slabs;  // In a bundle.
  int64_t stage_channels;
  int64_t stages;
  int64_t sites;
  int64_t site_planes;
  std::optional<Triple> pool;  // A window, in grid positions. It has all the phases of each.
  std::vector<Chunk> chunks;   // Of one stage; only those that some tap reads.

  bool SlabHasTaps(int64_t slab) const;
  // Whether a tap leads from the chunk's depth and height to the slab's phase. Not with a pool.
  bool SlabReads(int64_t slab, const Chunk& chunk) const;
  int64_t SiteResidue(int64_t site, int axis) const;
};

struct LayoutChoices {
  Triple fold = {1, 1, 1};
  bool unroll_width = false;
  int64_t stage_channels = 16;
  int aligned_axes = 0;  // So many, from the depth on, are made by MakeAlignedGridAxis().
};

// Empty if a slab cannot hold its phases, if they do not divide a pool's window, or if the
// convolution's window is too large to tabulate.
std::optional<ConvLayout> MakeConvLayout(const ConvRegion& conv, const LayoutChoices& choices);

// A box of grid positions, covered by runs of consecutive halo positions, each the n of one
// matrix instruction. A run may cross into the halo; those columns are computed and dropped.
struct HaloTile {
  Triple extent;
  Triple halo;
  std::vector<int32_t> run_starts;
  Triple part;  // With a pool, the whole windows that one consumer takes.

  int64_t HaloPositions() const { return halo[0] * halo[1] * halo[2]; }
};

// Tiles that `runs` runs of `run_length` can cover, with halos of at most `max_halo_positions`.
std::vector<HaloTile> CandidateTiles(const ConvLayout& layout, int64_t runs, int64_t run_length,
                                     int64_t max_halo_positions);
// The same for a layout with a pool. Each of the `parts`, one or two, is covered alike by `runs`.
std::vector<HaloTile> CandidatePoolTiles(const ConvLayout& layout, int64_t parts, int64_t runs,
                                         int64_t run_length, int64_t max_halo_positions);
int64_t CountTiles(const ConvLayout& layout, const HaloTile& tile);

}  // namespace sce::tensor
