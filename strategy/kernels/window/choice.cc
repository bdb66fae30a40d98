#include "strategy/kernels/window/choice.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/arithmetic.h"

namespace sce::window {
namespace {

// The techniques that have no parameters.
constexpr std::pair<const char*, bool Choice::*> kSwitches[] = {
    {"separable_window", &Choice::separable}, {"slide_across_planes", &Choice::across_planes},
    {"vector_access", &Choice::vectors},      {"prefetch", &Choice::prefetch},
    {"shuffle_halo", &Choice::shuffle},       {"streaming_stores", &Choice::streaming},
    {"shared_halo", &Choice::shared_halo},    {"aligned_stores", &Choice::aligned_stores},
    {"whole_planes", &Choice::whole_planes},
};

}  // namespace

Choice Choice::From(const Genes& genes) {
  const auto read = [&](const char* technique, const char* parameter, int otherwise, int limit) {
    if (!genes.contains(technique)) return otherwise;
    const int64_t value = ParameterOr(genes, technique, parameter, otherwise);
    return static_cast<int>(std::clamp<int64_t>(value, std::min(otherwise, 1), limit));
  };
  Choice choice;
  choice.threads =
      static_cast<int>(RoundUp(read("block_size", "threads", choice.threads, kMaxThreads), kWarp));
  choice.blocks_per_sm = read("occupancy", "blocks", 1, 16);
  choice.split = static_cast<int>(
      std::bit_floor(static_cast<unsigned>(read("split_window", "lanes", 1, kWarp))));
  choice.columns = read("register_tile", "columns", 1, 16);
  choice.rows = read("register_tile", "rows", 1, 16);
  choice.lanes = read("block_tile", "lanes", 0, kMaxThreads);
  choice.planes = read("block_tile", "planes", 1, kMaxThreads);
  choice.sliding = genes.contains("sliding_window");
  choice.unroll = read("sliding_window", "unroll", 1, 32);
  choice.steps = read("sliding_window", "steps", 1, 4096);
  if (genes.contains("prefetch_l2")) choice.look_ahead = read("prefetch_l2", "steps", 1, 8);
  for (const auto& [name, field] : kSwitches) choice.*field = genes.contains(name);
  return choice;
}

Genes Choice::ToGenes() const {
  Genes genes = {{"block_size", {{"threads", threads}}}};
  if (blocks_per_sm > 1) genes["occupancy"] = {{"blocks", blocks_per_sm}};
  if (split > 1) genes["split_window"] = {{"lanes", split}};
  if (columns > 1 || rows > 1) genes["register_tile"] = {{"columns", columns}, {"rows", rows}};
  if (look_ahead > 0) genes["prefetch_l2"] = {{"steps", look_ahead}};
  if (sliding) {
    genes["sliding_window"] = {{"unroll", unroll}, {"steps", steps}};
    genes["block_tile"] = {{"lanes", lanes}, {"planes", planes}};
  }
  for (const auto& [name, field] : kSwitches) {
    if (this->*field) genes[name];
  }
  return genes;
}

int LanesFor(int64_t items, int limit) {
  const int64_t lanes = CeilDiv(items, CeilDiv(items, limit));
  const int64_t whole_warps = RoundUp(lanes, kWarp);
  return static_cast<int>(whole_warps * 4 <= lanes * 5 ? whole_warps : lanes);
}

}  // namespace sce::window
