#include "strategy/kernels/conv/conv_layout.h"

#include <algorithm>
#include <set>

#include "base/arithmetic.h"

namespace sce::tensor {
namespace {

constexpr int64_t kSlabRows = 16;
constexpr int64_t kPlaneValues = 8;
constexpr int64_t kMaxChunks = 2048;
constexpr int64_t kMaxSiteValues = 256;  // The loader unrolls over them.
constexpr int64_t kMaxAxisTaps = 4096;

// Merges groups until a bundle fills a step's depth and an instruction's rows.
int64_t GroupsPerBundle(const ConvRegion& conv, int64_t phases) {
  int64_t merged = 1;
  for (int64_t count = 1; count <= conv.groups; ++count) {
    if (conv.groups % count != 0) continue;
    if (count * (conv.out_channels / conv.groups) * phases > 128) break;
    merged = count;
    if (count * (conv.out_channels / conv.groups) * phases >= 64) break;
  }
  return merged;
}

std::vector<int64_t> ShiftsRead(const GridAxis& axis, std::span<const int64_t> residues) {
  std::vector<int64_t> shifts;
  for (int64_t shift = 0; shift <= axis.max_shift; ++shift) {
    const auto read = [&](int64_t residue) {
      return axis.Reads(residue + shift * axis.input_step);
    };
    if (std::ranges::any_of(residues, read)) shifts.push_back(shift);
  }
  return shifts;
}

// In order of shared-memory address, so that the second chunk of a step lies after the first.
std::vector<Chunk> ListChunks(const ConvLayout& layout) {
  const auto& [depth, height, width] = layout.axes;
  std::vector<Chunk> chunks;
  for (int64_t site = 0; site < layout.sites; ++site) {
    const auto depth_shifts =
        ShiftsRead(depth, std::span(depth.residues).subspan(site / height.residues.size(), 1));
    const auto height_shifts =
        ShiftsRead(height, std::span(height.residues).subspan(site % height.residues.size(), 1));
    for (int64_t plane = 0; plane < layout.site_planes; ++plane) {
      const int64_t first = plane * kPlaneValues / layout.stage_channels;
      const int64_t end = std::min(CeilDiv((plane + 1) * kPlaneValues, layout.stage_channels),
                                   std::ssize(width.residues));
      const auto width_shifts =
          ShiftsRead(width, std::span(width.residues).subspan(first, end - first));
      for (const int64_t d : depth_shifts) {
        for (const int64_t h : height_shifts) {
          for (const int64_t w : width_shifts) chunks.push_back({site, plane, {d, h, w}});
          if (std::ssize(chunks) > kMaxChunks) return {};
        }
      }
    }
  }
  return chunks;
}

// Starts each run at the first position that is not yet covered. Empty if `runs` are too few.
std::vector<int32_t> Cover(const Triple& extent, const Triple& halo, int64_t runs, int64_t length) {
  std::vector<int32_t> starts;
  int64_t covered = 0;
  for (int64_t d = 0; d < extent[0]; ++d) {
    for (int64_t h = 0; h < extent[1]; ++h) {
      const int64_t row = (d * halo[1] + h) * halo[2];
      while (covered < row + extent[2]) {
        if (std::ssize(starts) == runs) return {};
        starts.push_back(static_cast<int32_t>(std::max(covered, row)));
        covered = starts.back() + length;
      }
    }
  }
  // Spare runs go past the tile, where every column is dropped.
  while (std::ssize(starts) < runs) {
    starts.push_back(static_cast<int32_t>(covered));
  }
  return starts;
}

// `parts` times `part`, stacked along `axis`, with rows that start a multiple of eight apart.
HaloTile StackedTile(const ConvLayout& layout, const Triple& part, int64_t parts, int axis,
                     int64_t runs, int64_t run_length) {
  HaloTile tile{.extent = part, .part = part};
  tile.extent[axis] *= parts;
  for (int i = 0; i < 3; ++i) tile.halo[i] = tile.extent[i] + layout.axes[i].max_shift;
  tile.halo[2] = RoundUp(tile.halo[2], 8);
  const std::vector<int32_t> starts = Cover(part, tile.halo, runs, run_length);
  const int64_t distance = part[axis] * tile.halo[2] * (axis == 0 ? tile.halo[1] : 1);
  for (int64_t i = 0; i < parts; ++i) {
    for (const int32_t start : starts)
      tile.run_starts.push_back(static_cast<int32_t>(start + i * distance));
  }
  return tile;
}

}  // namespace

bool ConvLayout::SlabHasTaps(int64_t slab) const {
  if (pool) return slab < slabs;
  const int64_t phase = slab / slabs_per_phase;
  return slab < slabs && axes[0].PhaseHasTaps(phase / axes[1].phases) &&
         axes[1].PhaseHasTaps(phase % axes[1].phases);
}

bool ConvLayout::SlabReads(int64_t slab, const Chunk& chunk) const {
  const int64_t phase = slab / slabs_per_phase;
  const auto has_tap = [&](int axis, int64_t own) {
    return axes[axis].HasTap(
        SiteResidue(chunk.site, axis) + chunk.shift[axis] * axes[axis].input_step, own);
  };
  return slab < slabs && has_tap(0, phase / axes[1].phases) && has_tap(1, phase % axes[1].phases);
}

int64_t ConvLayout::SiteResidue(int64_t site, int axis) const {
  const int64_t heights = std::ssize(axes[1].residues);
  return axes[axis].residues[axis == 0 ? site / heights : site % heights];
}

std::optional<ConvLayout> MakeConvLayout(const ConvRegion& conv, const LayoutChoices& choices) {
  ConvLayout layout{};
  for (int i = 0; i < 3; ++i) {
    const WindowAxis& window = conv.axes[i];
    if (window.kernel * window.dilation * window.stride > kMaxAxisTaps) return std::nullopt;
    const bool unroll = i == 2 && choices.unroll_width;
    layout.axes[i] = i < choices.aligned_axes
                         ? MakeAlignedGridAxis(window, choices.fold[i], unroll)
                         : MakeGridAxis(window, conv.transposed, choices.fold[i], unroll);
  }
  const auto& [depth, height, width] = layout.axes;
  const int64_t phases = depth.phases * height.phases * width.phases;
  const int64_t slab_phases = conv.pool ? phases : width.phases;
  if (slab_phases > kSlabRows) return std::nullopt;
  if (conv.pool) {
    Triple& pool = layout.pool.emplace();
    for (int i = 0; i < 3; ++i) {
      if (conv.pool->window[i] % layout.axes[i].phases != 0) return std::nullopt;
      pool[i] = conv.pool->window[i] / layout.axes[i].phases;
    }
  }

  layout.bundles = conv.groups / GroupsPerBundle(conv, phases);
  layout.bundle_inputs = conv.in_channels / layout.bundles;
  layout.bundle_outputs = conv.out_channels / layout.bundles;
  layout.slab_channels = kSlabRows / slab_phases;
  layout.slabs_per_phase = CeilDiv(layout.bundle_outputs, layout.slab_channels);
  layout.slabs = phases / slab_phases * layout.slabs_per_phase;
  layout.stage_channels = choices.stage_channels;
  layout.stages = CeilDiv(layout.bundle_inputs, layout.stage_channels);
  layout.sites = std::ssize(depth.residues) * std::ssize(height.residues);
  const int64_t site_values = layout.stage_channels * std::ssize(width.residues);
  if (site_values > kMaxSiteValues) return std::nullopt;
  layout.site_planes = CeilDiv(site_values, kPlaneValues);
  layout.chunks = ListChunks(layout);
  if (layout.chunks.empty()) return std::nullopt;
  return layout;
}

std::vector<HaloTile> CandidateTiles(const ConvLayout& layout, int64_t runs, int64_t run_length,
                                     int64_t max_halo_positions) {
  const auto& [depth, height, width] = layout.axes;
  const int64_t columns = runs * run_length;
  // Widths that cut the grid evenly, that fill runs, and that fill them together with the halo.
  std::set<int64_t> widths;
  for (int64_t rows = 1; rows <= columns / 8; ++rows) {
    for (const int64_t limit : {columns / rows, columns / rows - width.max_shift,
                                (columns + width.max_shift) / rows - width.max_shift}) {
      if (limit < 1) continue;
      widths.insert(std::min(limit, width.positions));
      widths.insert(CeilDiv(width.positions, CeilDiv(width.positions, limit)));
    }
  }
  std::vector<HaloTile> tiles;
  for (const int64_t w : widths) {
    for (int64_t d = 1; d <= std::min(depth.positions, columns / w); d += 1 + d / 4) {
      for (int64_t h = std::min(height.positions, columns / (w * d)); h >= 1; --h) {
        HaloTile tile{.extent = {d, h, w},
                      .halo = {d + depth.max_shift, h + height.max_shift, w + width.max_shift}};
        if (tile.HaloPositions() > max_halo_positions) continue;
        tile.run_starts = Cover(tile.extent, tile.halo, runs, run_length);
        if (tile.run_starts.empty()) continue;
        tiles.push_back(std::move(tile));
        break;
      }
    }
  }
  return tiles;
}

std::vector<HaloTile> CandidatePoolTiles(const ConvLayout& layout, int64_t parts, int64_t runs,
                                         int64_t run_length, int64_t max_halo_positions) {
  const auto& [depth, height, width] = layout.axes;
  const Triple& window = layout.pool.value();
  const int64_t columns = runs * run_length;
  std::set<int64_t> widths;  // Those that cut the grid evenly.
  for (int64_t limit = window[2]; limit <= columns; limit += window[2]) {
    const int64_t even = CeilDiv(width.positions, CeilDiv(width.positions, limit));
    if (limit >= 8) widths.insert(RoundUp(even, window[2]));
  }
  std::vector<HaloTile> tiles;
  for (const int64_t w : widths) {
    const int64_t rows = columns / RoundUp(w, 8);
    for (int64_t d = window[0]; d <= std::min(depth.positions, rows); d += window[0]) {
      for (int axis = parts > 1 ? 0 : 1; axis <= 1; ++axis) {
        const int64_t needed = RoundUp(CeilDiv(height.positions, axis == 1 ? parts : 1), window[1]);
        for (int64_t h = std::min(needed, rows / d / window[1] * window[1]); h > 0;
             h -= window[1]) {
          HaloTile tile = StackedTile(layout, {d, h, w}, parts, axis, runs, run_length);
          if (tile.run_starts.empty() || tile.HaloPositions() > max_halo_positions) continue;
          tiles.push_back(std::move(tile));
          break;
        }
      }
    }
  }
  return tiles;
}

int64_t CountTiles(const ConvLayout& layout, const HaloTile& tile) {
  int64_t count = 1;
  for (int i = 0; i < 3; ++i) count *= CeilDiv(layout.axes[i].positions, tile.extent[i]);
  return count;
}

}  // namespace sce::tensor
