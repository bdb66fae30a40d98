#include <algorithm>
#include <bit>
#include <numeric>

#include "base/arithmetic.h"
#include "strategy/kernels/conv/halo_conv.h"
#include "strategy/kernels/matmul/seed_ranking.h"

namespace sce::tensor {
namespace {

constexpr int64_t kUnitBytes = 16;

// Pads a stage's steps as little as possible; of equals, takes the longest batch.
int64_t BatchSteps(int64_t steps, int64_t most) {
  if (steps <= most) return steps;
  int64_t best = most;
  for (int64_t batch = most - 1; batch >= std::min<int64_t>(3, most); --batch) {
    if (RoundUp(steps, batch) < RoundUp(steps, best)) best = batch;
  }
  return best;
}

// Puts the chunks of each depth and height together, if some row tile has no taps for some of them,
// and returns how many steps each such group is. Otherwise it changes nothing, and returns zero.
int64_t GroupChunksToSkip(ConvLayout& layout, int64_t tile_slabs) {
  constexpr int64_t kMostGroups = 15;
  const auto group = [](const Chunk& chunk) {
    return Triple{chunk.site, chunk.shift[0], chunk.shift[1]};
  };
  const int64_t size = std::ranges::count(layout.chunks, group(layout.chunks[0]), group);
  const bool skips = !layout.pool && layout.slabs > tile_slabs &&
                     layout.slabs_per_phase < layout.slabs &&
                     2 * layout.slabs_per_phase >= tile_slabs;
  if (!skips || size % 2 != 0 || std::ssize(layout.chunks) > kMostGroups * size) return 0;
  std::ranges::stable_sort(layout.chunks, {}, group);
  return size / 2;
}

std::vector<int32_t> LiveBatches(const HaloConv& fit) {
  std::vector<int32_t> live(fit.row_tiles);
  for (int64_t slab = 0; slab < fit.layout.slabs; ++slab) {
    for (int64_t batch = 0; batch < fit.stage_steps / fit.batch_steps; ++batch) {
      if (fit.layout.SlabReads(slab, fit.layout.chunks[2 * batch * fit.batch_steps]))
        live[slab / (4 * fit.choices.row_blocks)] |= 1 << batch;
    }
  }
  return live;
}

int64_t SlotBytes(const HaloConv& fit) {
  return fit.layout.sites * fit.layout.site_planes * fit.PlaneUnits() * kUnitBytes;
}

// What a depthwise convolution's strips load, for each position of the tile.
double StripWaste(const HaloConv& fit, const ConvDepthwise& depthwise) {
  const int64_t lines =
      CeilDiv(fit.tile.halo[1], fit.StripRows()) * (fit.StripRows() + depthwise.axes[1].kernel);
  return static_cast<double>(lines * RoundUp(fit.tile.halo[2], 32)) /
         static_cast<double>(fit.tile.HaloPositions());
}

double CountCycles(const ScheduleContext& context, const ConvRegion& conv, const HaloConv& fit,
                   double dram_cycles) {
  const HaloChoices& choices = fit.choices;
  const ConvLayout& layout = fit.layout;
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const double jobs = real(CeilDiv(fit.jobs.hint(), context.target.multiprocessors));
  const double stages = jobs * fit.LiveJobs() / real(fit.jobs.hint()) * real(layout.stages);
  const double columns = real(choices.roles.consumers * choices.runs * choices.run_length);
  // A short run re-reads the weights so often that shared memory sets the pace.
  const double multiply = stages * fit.LiveSteps() * columns * 2 * 64 * 16 / kTensorFlopsPerCycle *
                          (choices.run_length == 64    ? 1.2
                           : choices.run_length == 128 ? 1.05
                                                       : 1);
  // Each row of a tile wastes some sectors at its ends.
  const double read_waste = 1 + 12 / real(fit.tile.halo[2] * layout.axes[2].input_step);
  const double write_waste =
      layout.pool ? 1 : 1 + 8 / real(fit.tile.extent[2] * layout.axes[2].phases);
  const double strided = 1 + 0.25 * real(layout.axes[2].input_step - 1);
  const double loaders = real(choices.roles.producers * choices.roles.BlocksPerSm()) / 2;
  const double convert = stages * 2 * real(SlotBytes(fit)) * read_waste * strided /
                         (kConvertBytesPerCycle * (0.3 + loaders / 2));
  const double weights = choices.resident_weights ? 0
                                                  : stages * fit.LiveSteps() *
                                                        real(fit.StepBytes()) / kCopyBytesPerCycle;
  const double filled = real(layout.slabs) / real(4 * choices.row_blocks * fit.row_tiles);
  // A sum that is pooled takes about as long as one byte that is stored.
  const double store =
      jobs * columns * 64 * (layout.pool ? 1 : 4) * filled * write_waste / kStoreBytesPerCycle;
  const double consume =
      choices.roles.BlocksPerSm() > 1 ? Overlapped({multiply, store}) : multiply + store;
  // The loaders wait for memory once for each register load of values, however few a stage has.
  constexpr double kBusyLatencyCycles = 2500;
  const int64_t in_flight = int64_t{128} * choices.roles.producers * choices.roles.ValuesInFlight();
  const double waits = stages * real(CeilDiv(SlotBytes(fit) / 2, in_flight)) * kBusyLatencyCycles /
                       choices.roles.BlocksPerSm();
  const double fetch =
      std::max(convert, waits) * (conv.depthwise ? StripWaste(fit, *conv.depthwise) : 1) +
      weights / 2;
  return Overlapped({consume, fetch, weights, dram_cycles * write_waste});
}

}  // namespace

int64_t HaloConv::PlaneUnits() const { return RoundUp(tile.HaloPositions(), 8); }

// Four rows would spill where the loaders have given their registers away.
int64_t HaloConv::StripRows() const {
  return std::min<int64_t>(tile.halo[1], choices.roles.ValuesInFlight() < 64 ? 2 : 4);
}

int64_t HaloConv::WeightBytes() const {
  return layout.bundles * row_tiles * layout.stages * stage_steps * StepBytes();
}

double HaloConv::LiveJobs() const {
  const int64_t live = choices.skip_empty_rows
                           ? std::reduce(row_tile_has_taps.begin(), row_tile_has_taps.end())
                           : row_tiles;
  return static_cast<double>(jobs) * static_cast<double>(live) / static_cast<double>(row_tiles);
}

double HaloConv::LiveSteps() const {
  if (live_batches.empty()) return static_cast<double>(stage_steps);
  int64_t batches = 0;
  for (const int32_t mask : live_batches) batches += std::popcount(static_cast<uint32_t>(mask));
  const int live_tiles = std::reduce(row_tile_has_taps.begin(), row_tile_has_taps.end());
  return static_cast<double>(batches * batch_steps) / live_tiles;
}

std::optional<HaloConv> FitHaloConv(const ScheduleContext& context, const ConvRegion& conv,
                                    const HaloChoices& choices) {
  std::optional<ConvLayout> layout = MakeConvLayout(conv, choices.layout);
  if (!layout) return std::nullopt;
  HaloConv fit{.choices = choices, .layout = *std::move(layout)};
  const Roles& roles = choices.roles;
  const int64_t tile_slabs = 4 * choices.row_blocks;
  // The warps that hold the channels of one position must be in one tile.
  if (conv.rows && fit.layout.slabs > tile_slabs && tile_slabs % fit.layout.slabs_per_phase != 0)
    return std::nullopt;
  fit.row_tiles = CeilDiv(fit.layout.slabs, tile_slabs);
  constexpr int64_t kMaxRowTiles = 4096;  // They have a table.
  if (fit.row_tiles > kMaxRowTiles) return std::nullopt;
  fit.row_tile_has_taps.resize(fit.row_tiles);
  for (int64_t slab = 0; slab < fit.layout.slabs; ++slab) {
    if (fit.layout.SlabHasTaps(slab)) fit.row_tile_has_taps[slab / tile_slabs] = 1;
  }

  const int64_t budget = roles.SharedBudget(context.target) - roles.FixedSharedBytes();
  const int64_t steps = CeilDiv(std::ssize(fit.layout.chunks), 2);
  const int64_t group = choices.skip_empty_rows ? GroupChunksToSkip(fit.layout, tile_slabs) : 0;
  const auto set_batch = [&](int64_t most) {
    fit.batch_steps = group == 0 ? BatchSteps(steps, most) : group;
    if (group > most && group % 2 == 0) fit.batch_steps /= 2;
    fit.stage_steps = RoundUp(steps, fit.batch_steps);
  };
  set_batch(12);
  fit.choices.resident_weights = choices.resident_weights && fit.WeightBytes() <= budget * 3 / 4;
  int64_t weight_bytes = fit.WeightBytes();
  fit.weight_slots = 1;
  if (!fit.choices.resident_weights) {
    // A ring of about a quarter of the memory, in at least three batches.
    set_batch(std::clamp<int64_t>(budget / 4 / 3 / fit.StepBytes(), 2, 9));
    const int64_t batch_bytes = fit.batch_steps * fit.StepBytes();
    fit.weight_slots = std::clamp<int64_t>(budget / 4 / batch_bytes, 3, 6);
    weight_bytes = fit.weight_slots * batch_bytes;
  }
  if (fit.WeightBytes() > INT32_MAX || weight_bytes >= budget) return std::nullopt;
  if (group > 0) fit.live_batches = LiveBatches(fit);

  const int64_t input_budget = budget - weight_bytes;
  const int64_t position_bytes = fit.layout.sites * fit.layout.site_planes * kUnitBytes;
  const int64_t parts = roles.consumers / choices.row_blocks;
  const int64_t runs = choices.runs * parts;
  const int64_t most_positions = input_budget / 2 / position_bytes / 8 * 8;
  std::vector<HaloTile> tiles =
      conv.pool
          ? CandidatePoolTiles(fit.layout, parts, choices.runs, choices.run_length, most_positions)
          : CandidateTiles(fit.layout, runs, choices.run_length, most_positions);
  // A depthwise convolution has one plane, and its strips know of no other.
  std::erase_if(tiles, [&](const HaloTile& tile) { return conv.depthwise && tile.halo[0] > 1; });
  if (tiles.empty()) return std::nullopt;
  // Candidates come narrowest first. Cutting a row evenly may fall a little short of the width.
  const int64_t min_width = std::min(choices.min_width, tiles.back().extent[2]) * 3 / 4;
  const double dram_cycles =
      (BytesLoaded(context, conv.input, 1e18) + BytesStored(context, conv.stores)) /
      context.target.multiprocessors / kDramBytesPerCycle;
  std::optional<HaloConv> best;
  for (HaloTile& tile : tiles) {
    if (tile.extent[2] < min_width) continue;
    fit.tile = std::move(tile);
    fit.jobs = CountTiles(fit.layout, fit.tile) * fit.row_tiles * fit.layout.bundles * conv.batch;
    fit.cycles = CountCycles(context, conv, fit, dram_cycles);
    if (fit.jobs.most() <= INT32_MAX && (!best || fit.cycles < best->cycles)) best = fit;
  }
  if (!best) return std::nullopt;
  best->choices.input_slots = std::min(choices.input_slots, input_budget / SlotBytes(*best));
  // Dropped columns read up to all the runs' length past the last plane.
  best->shared_bytes =
      best->choices.input_slots * SlotBytes(*best) +
      std::max(weight_bytes + roles.FixedSharedBytes(), runs * choices.run_length * kUnitBytes);
  return best;
}

}  // namespace sce::tensor
