// Starting points for a window region, from its shapes alone.
#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "strategy/kernels/window/channels.h"
#include "strategy/kernels/window/sliding.h"

namespace sce::window {
namespace {

// How a seed trades registers and re-read halos against the number of blocks.
struct Pace {
  int values;  // Loaded by a thread in one step.
  int run;     // Slices that a thread reads for each that it shares with the next; 0 for one step.
  int threads = 256;
  bool prefetch = false;
  int look_ahead = 0;
};
// Short-lived blocks sweep memory in order, and find their halos in L2.
constexpr Pace kOneStep = {.values = 48, .run = 0};
// Long runs have hardly any halo, and keep loads in flight while they compute.
constexpr Pace kLongRun = {.values = 32, .run = 32, .threads = 128, .prefetch = true};
constexpr Pace kRunAhead = {.values = 24, .run = 32, .threads = 128, .look_ahead = 1};

class Seeder {
 public:
  Seeder(const ScheduleContext& context, bool across_planes)
      : view_(context, across_planes), target_(context.target), across_planes_(across_planes) {}

  // Threads own aligned vectors of the input, and the width is reduced last.
  Choice Separable(Pace pace, int max_lanes) const {
    Choice choice = Start();
    choice.separable = true;
    choice.columns = view_.aligned_input_vector;
    const int64_t items = CeilDiv(view_.columns.input, choice.columns);
    choice.lanes = LanesFor(items, max_lanes);
    // Tiles overlap and hold whole windows, so a narrower one may waste much less.
    int64_t least = INT64_MAX;
    for (int lanes = max_lanes; items > max_lanes && lanes >= max_lanes / 2; lanes -= kWarp) {
      Choice trial = choice;
      trial.threads = trial.lanes = lanes;
      const int64_t columns = SlidingLayout(view_, trial).block_columns;
      if (columns == 0) break;
      const int64_t used = CeilDiv(view_.columns.output, columns) * lanes;
      if (used + used / 16 < least) {
        least = used;
        choice.lanes = lanes;
      }
    }
    pace.values = pace.values * 2 / 3;  // Shared memory holds as many again.
    return Finish(choice, pace);
  }

  // Threads own outputs, and reduce every axis in registers.
  Choice InRegisters(Pace pace, int columns, bool align) const {
    Choice choice = Start();
    choice.columns = columns;
    choice.lanes =
        LanesFor(CeilDiv(view_.columns.output, columns), view_.is_line ? pace.threads : 128);
    choice.aligned_stores = align && NeedsAligning(choice);
    return Finish(choice, pace);
  }

  Choice SharedHalo() const {
    Choice choice = Start();
    choice.shared_halo = true;
    // An odd number of vectors for each lane is free of bank conflicts.
    const WindowAxis& columns = view_.columns;
    choice.columns =
        columns.stride % 2 == 1 && columns.stride > 1 ? 1 : 4 / PowerOfTwoIn(columns.stride, 4);
    if (columns.stride == 1 && SpanOf(columns) > 12 && columns.output >= 1024) choice.columns = 12;
    choice.lanes = LanesFor(CeilDiv(columns.output, choice.columns), view_.is_line ? 128 : 64);
    choice.aligned_stores = NeedsAligning(choice);
    choice = Finish(choice, {.values = 24, .run = 4});
    // Several blocks must share a multiprocessor, so that some load while others compute.
    while (SlidingLayout(view_, choice).shared_bytes > target_.shared_bytes_per_sm / 5) {
      int& size = choice.steps > 1 ? choice.steps : choice.unroll > 1 ? choice.unroll : choice.rows;
      if (size == 1) break;
      size = size * 3 / 4;
    }
    return choice;
  }

  // With `by_rows` a thread takes whole rows, and else a column.
  Choice WholePlanes(bool by_rows) const {
    Choice choice = Start();
    choice.whole_planes = true;
    const auto balanced = [](int64_t extent, int limit) {
      return static_cast<int>(CeilDiv(extent, CeilDiv(extent, limit)));
    };
    choice.columns = by_rows ? balanced(view_.columns.output, 8) : 1;
    choice.unroll = balanced(view_.slices.output, by_rows ? 4 : 16);
    return choice;
  }

  // The outputs whose own inputs make up one aligned vector.
  int VectorColumns() const {
    return view_.aligned_input_vector /
           PowerOfTwoIn(view_.columns.stride, view_.aligned_input_vector);
  }

  // Left alone, the compiler hoists loads until few blocks fit.
  void CapRegisters(Choice& choice) const {
    constexpr int64_t kFewest = 48;
    const int64_t registers = std::max(RoundUp(SlidingLayout(view_, choice).registers, 8), kFewest);
    const int64_t blocks = kRegistersPerSm / (registers * choice.threads);
    choice.blocks_per_sm = static_cast<int>(std::max<int64_t>(blocks, 1));
  }

 private:
  Choice Start() const {
    return {.sliding = true, .across_planes = across_planes_, .vectors = true};
  }

  bool NeedsAligning(const Choice& choice) const {
    const bool in_one_store = choice.columns <= view_.output_vector;
    return (view_.aligned_output_vector < view_.output_vector || !in_one_store) &&
           choice.lanes % kWarp == 0;
  }

  // Sizes the tile down the slices and rows, then the block.
  Choice Finish(Choice choice, Pace pace) const {
    const WindowAxis& slices = view_.slices;
    choice.threads = static_cast<int>(RoundUp(choice.lanes, kWarp));
    if (view_.is_volume) {
      choice.rows =
          static_cast<int>(std::min<int64_t>(view_.rows.output, pace.look_ahead > 0 ? 1 : 2));
      // Only the groups of one block share their rows' halo through L1.
      pace.threads = pace.look_ahead > 0 ? 512 : 256;
      pace.run = std::max(pace.run * 2, 8);
    }
    const SlidingLayout one(view_, choice);
    const int64_t fitting = pace.values / std::max<int64_t>(one.step_rows * one.segment_values, 1);
    const int64_t unroll = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(
        std::clamp<int64_t>(fitting + fitting / 2, 1, choice.columns == 1 ? 16 : 8))));
    const int64_t step_count = CeilDiv(one.slices.output, unroll);
    choice.unroll = static_cast<int>(CeilDiv(one.slices.output, step_count));

    const int64_t overlap = std::max<int64_t>(SpanOf(slices) - slices.stride, 0);
    int64_t steps = std::max<int64_t>(CeilDiv(pace.run * overlap, choice.unroll * slices.stride),
                                      pace.run > 0 ? 4 : 1);
    // Enough blocks for several waves, so that the last one leaves little idle.
    const int64_t row_groups = CeilDiv(view_.rows.output, choice.rows);
    const int64_t walkers = view_.planes * row_groups * one.column_tiles * choice.lanes;
    const int64_t wanted =
        int64_t{view_.is_volume ? 3 : 6} * target_.multiprocessors * target_.max_threads_per_sm / 2;
    while (steps > 1 && walkers * CeilDiv(step_count, steps) < wanted) steps /= 2;
    const int64_t runs = CeilDiv(step_count, steps);
    choice.steps = static_cast<int>(CeilDiv(step_count, runs));
    choice.prefetch = pace.prefetch;
    choice.look_ahead = pace.look_ahead;

    const int room = std::max(pace.threads / choice.lanes, 1);
    const int64_t needed = view_.is_volume ? row_groups : runs;
    const int64_t groups = CeilDiv(needed, CeilDiv(needed, room));
    choice.planes = static_cast<int>(std::min(room / groups, view_.planes.hint()));
    choice.threads = static_cast<int>(RoundUp(choice.lanes * groups * choice.planes, kWarp));
    CapRegisters(choice);
    return choice;
  }

  View view_;
  const Target& target_;
  bool across_planes_;
};

std::vector<Choice> ChoicesFor(const ScheduleContext& context) {
  const View view(context, false);
  const WindowAxis& columns = view.columns;
  const Seeder seeder(context, view.CanSlideAcrossPlanes() && columns.input <= 4096);
  const int vector = seeder.VectorColumns();
  // Windows that lie far apart leave gaps between the loads of neighbouring lanes.
  const bool far_apart = CanSeparate(view) && vector * columns.stride > view.input_vector;
  // In registers, a wide window's halo outweighs a thread's own inputs.
  const bool wide = CanSeparate(view) && SpanOf(columns) > (columns.stride == 1 ? 9 : 4);

  std::vector<Choice> choices;
  if (HasSmallPlanes(view) && columns.output < kWarp) {
    const Seeder planes(context, false);
    choices = {planes.WholePlanes(true), planes.WholePlanes(false)};
  }
  if (far_apart || wide) {
    choices.push_back(seeder.Separable(view.is_volume ? kLongRun : kOneStep, 256));
    choices.push_back(seeder.Separable(kRunAhead, view.is_line ? 128 : 512));
    choices.push_back(
        seeder.Separable(view.is_volume ? kOneStep : kLongRun, view.is_line ? 256 : 128));
    if (!view.is_volume && !far_apart) choices.push_back(seeder.SharedHalo());
    if (!far_apart) choices.push_back(seeder.InRegisters(kRunAhead, vector, true));
  } else {
    choices.push_back(seeder.InRegisters(view.is_volume ? kLongRun : kOneStep, vector, true));
    choices.push_back(seeder.InRegisters(view.is_volume ? kOneStep : kLongRun, vector, true));
    if (CanSeparate(view)) choices.push_back(seeder.Separable(kOneStep, 256));
    if (!view.is_volume) choices.push_back(seeder.SharedHalo());
    choices.push_back(seeder.InRegisters(kRunAhead, vector, true));
    // Narrower tiles store whole sectors without a pass through shared memory.
    const int storable = std::min(vector, view.aligned_output_vector);
    choices.push_back(seeder.InRegisters(kOneStep, storable, false));
    choices.back().shuffle = storable == vector;
  }
  if (columns.kernel >= 16 && columns.stride >= 8) {
    choices.push_back({.split = static_cast<int>(std::bit_floor(
                           static_cast<uint64_t>(std::min<int64_t>(columns.kernel, kWarp))))});
  } else if (view.Taps() > 49 && !far_apart) {
    choices.push_back({.threads = 128, .columns = 8, .vectors = true});
  }
  return choices;
}

}  // namespace

std::vector<Genes> SeedsFor(const ScheduleContext& context) {
  std::vector<Genes> seeds = ChannelLaneSeeds(context);
  for (const Choice& choice : ChoicesFor(context)) {
    const Resolution resolution = WindowScheduler().resolve(context, choice.ToGenes());
    const auto* plan = std::get_if<RegionPlan>(&resolution);
    if (plan == nullptr || IsOn(plan->realised, kSlidingWindow) != choice.sliding) continue;
    if (std::ranges::find(seeds, plan->realised) == seeds.end()) seeds.push_back(plan->realised);
  }
  if (seeds.empty()) seeds.push_back(Choice().ToGenes());
  return seeds;
}

}  // namespace sce::window
