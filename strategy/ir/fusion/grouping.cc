#include "strategy/ir/fusion/grouping.h"

#include <algorithm>
#include <set>

#include "strategy/ir/fusion/coordinates.h"
#include "strategy/ir/fusion/epilogue_reduction.h"
#include "strategy/ir/fusion/join.h"

namespace sce::lowering {
namespace {

// Each reduction holds registers, and each store a kernel parameter.
constexpr size_t kMaxReductions = 12;
constexpr size_t kMaxStores = 24;
constexpr size_t kMaxBuffersRead = 64;
// How far back to look for a region that reads the same data.
constexpr int kSiblingDistance = 8;

std::vector<Region> RegionsOf(const Pipeline& pipeline, int id) {
  const Stage& stage = pipeline.stages[id];
  const TensorType& layout = stage.layout;
  const auto store = [&](const TensorType& place, const Expr& value) {
    return Store{id, (Dot(CoordsOf(place.shape), place.strides) + place.offset).expr(), value};
  };
  if (stage.kind == StageKind::kFallback) {
    FallbackRegion call{.reads = ProducersOf(stage)};
    for (int result = id + 1; result < std::ssize(pipeline.stages) &&
                              pipeline.stages[result].kind == StageKind::kFallbackResult;
         ++result) {
      call.writes.push_back(result);
    }
    return {call};
  }
  if (stage.AnchorAs<MapRegion>() != nullptr) {
    MapRegion part = *stage.AnchorAs<MapRegion>();
    part.stores[0].buffer = id;
    return {part};
  }
  if (stage.anchor) {
    Region region = *stage.anchor;
    StoreListsOf(region)[0]->push_back(store(layout, Input(0, layout.type)));
    return {region};
  }
  if (!stage.CanInline() || stage.Elements() == 0) return {};
  if (stage.pieces.empty()) return {MapRegion{layout.shape, {store(layout, stage.value)}}};
  std::vector<Region> regions;
  for (const Piece& piece : stage.pieces) {
    regions.emplace_back(MapRegion{piece.layout.shape, {store(piece.layout, piece.value)}});
  }
  return regions;
}

bool TooLarge(const Region& region) {
  const auto* row = std::get_if<RowRegion>(&region);
  return (row != nullptr && row->reductions.size() > kMaxReductions) ||
         BuffersWritten(region).size() > kMaxStores || BuffersRead(region).size() > kMaxBuffersRead;
}

// Such as the counter of each batch norm of a model.
bool IsScalar(const Region& region) {
  const auto* map = std::get_if<MapRegion>(&region);
  return map != nullptr && Volume(map->extents) == 1;
}

class Grouper {
 public:
  Grouper(Pipeline& pipeline, const std::vector<Placement>& placements,
          const PartitionOptions& options)
      : pipeline_(pipeline), options_(options), used_(options), writers_(pipeline.stages.size()) {
    used_.fold_norms = used_.fold_pools = used_.fold_reductions = false;
    used_.recompute_convolutions = false;
    if (options.fold_norms || options.fold_pools || options.fold_reductions) {
      planner_.emplace(pipeline, placements);
    }
  }

  void Add(Region region, int stage, bool apart) {
    if (PoolInSomeConvolution(region, stage)) return;
    if (!reduced_.contains(stage)) ReduceInSomeEpilogue(region, stage);
    if (reduced_.contains(stage)) region = reduced_.at(stage);
    SimplifyCoordinates(region);
    std::set<int> needs = WritersFor(region);
    const std::vector<int> written = BuffersWritten(region);
    // An operator of PyTorch's that reads nothing may draw random numbers, whose order counts.
    if (std::holds_alternative<FallbackRegion>(region) && needs.empty()) {
      if (last_source_ >= 0) needs.insert(last_source_);
      last_source_ = static_cast<int>(groups_.size());
    }
    int host = JoinSomeGroup(region, stage, needs);
    if (host < 0) {
      host = static_cast<int>(groups_.size());
      groups_.push_back({std::move(region), stage});
      needs_.emplace_back();
      closed_.push_back(false);
    }
    needs.erase(host);
    needs_[host].merge(needs);
    if (apart) closed_[host] = true;
    for (int buffer : written) writers_[buffer].insert(host);
  }

  const PartitionOptions& used() const { return used_; }

  std::vector<Group> InRunningOrder() {
    std::vector<Group> ordered;
    std::vector<bool> done(groups_.size());
    for (int first = 0; first < std::ssize(groups_); ++first) {
      for (std::vector<int> path = {first}; !path.empty();) {
        const int group = path.back();
        const auto need =
            std::ranges::find_if(needs_[group], [&](int other) { return !done[other]; });
        if (need != needs_[group].end()) {
          path.push_back(*need);
          continue;
        }
        if (!done[group]) ordered.push_back(std::move(groups_[group]));
        done[group] = true;
        path.pop_back();
      }
    }
    return ordered;
  }

 private:
  bool Allows(PartitionOptions::Switch option, int host) const {
    return options_.At(option, pipeline_.AnchorOf(groups_[host].stage));
  }

  std::set<int> WritersFor(const Region& region) const {
    std::set<int> writers;
    for (int buffer : BuffersRead(region))
      writers.insert(writers_[buffer].begin(), writers_[buffer].end());
    return writers;
  }

  bool PoolInSomeConvolution(const Region& region, int stage) {
    if (!planner_ || !options_.fold_pools) return false;
    std::set<int> needs = WritersFor(region);
    for (const int host : std::set(needs)) {
      if (!Allows(&PartitionOptions::fold_pools, host)) continue;
      std::optional<ConvRegion> pooled = planner_->PlanPool(groups_[host].region, stage, region);
      if (!pooled || WaitsFor(needs, host)) continue;
      used_.fold_pools = true;
      groups_[host].region = *std::move(pooled);
      writers_[stage] = {host};
      needs.erase(host);
      needs_[host].merge(needs);
      return true;
    }
    return false;
  }

  // Leaves the plain stores of `host` to a copy of it, which what follows can join.
  void Recompute(int host) {
    used_.recompute_convolutions = true;
    const auto copy = static_cast<int>(groups_.size());
    groups_.push_back(groups_[host]);
    needs_.push_back(needs_[host]);
    closed_.push_back(closed_[host]);
    for (const int buffer : BuffersWritten(groups_[host].region)) writers_[buffer] = {copy};
    StoreListsOf(groups_[host].region)[0]->clear();
  }

  void ReduceInSomeEpilogue(const Region& region, int stage) {
    if (!planner_) return;
    std::set<int> needs = WritersFor(region);
    for (const int host : std::set(needs)) {
      std::optional<EpilogueReduction> plan = planner_->Plan(groups_[host].region, stage);
      if (!plan || !Allows(plan->option, host) || WaitsFor(needs, host)) continue;
      used_.*plan->option = true;
      if (Allows(&PartitionOptions::recompute_convolutions, host) &&
          planner_->PlanRecomputation(groups_[host].region, *plan)) {
        Recompute(host);
      }
      StoreListsOf(groups_[host].region)[0]->push_back(plan->store);
      if (plan->mean_terms > 0) ReadAsMean(pipeline_, stage, plan->mean_terms);
      pipeline_.stages.push_back(plan->buffer);
      writers_.push_back({host});
      reduced_.merge(plan->finish);
      needs.erase(host);
      needs_[host].merge(needs);
      return;
    }
  }

  // Tries the groups that it reads from, latest first, then recent ones. Returns -1 if none fits.
  int JoinSomeGroup(const Region& region, int stage, const std::set<int>& needs) {
    std::vector<int> hosts(needs.rbegin(), needs.rend());
    const auto count = static_cast<int>(groups_.size());
    for (int host = count - 1; host >= 0; --host) {
      const Region& other = groups_[host].region;
      const bool near = host >= count - kSiblingDistance || (IsScalar(region) && IsScalar(other));
      if (near && !needs.contains(host) && other.index() == region.index()) hosts.push_back(host);
    }
    for (int host : hosts) {
      if (!MayJoin(host, region, stage)) continue;
      std::optional<Region> joined = Join(groups_[host].region, region, pipeline_.stages);
      if (!joined || TooLarge(*joined) || WaitsFor(needs, host)) continue;
      groups_[host].region = std::move(*joined);
      return host;
    }
    return -1;
  }

  bool MayJoin(int host, const Region& region, int stage) const {
    if (closed_[host]) return false;
    if (options_.separate_epilogues && IsContraction(groups_[host].region)) return false;
    if (std::holds_alternative<RowRegion>(region) && !options_.fuse_reductions) return false;
    const Stage& guest = pipeline_.stages[stage];
    if (guest.constant != pipeline_.stages[groups_[host].stage].constant) return false;
    return options_.fuse_pointwise || guest.kind == StageKind::kView ||
           guest.operation == pipeline_.stages[groups_[host].stage].operation;
  }

  // Whether one of `groups` other than `host` has to run after it.
  bool WaitsFor(std::set<int> groups, int host) const {
    groups.erase(host);
    std::vector<int> pending(groups.begin(), groups.end());
    while (!pending.empty()) {
      const int group = pending.back();
      pending.pop_back();
      for (int need : needs_[group]) {
        if (need == host) return true;
        if (groups.insert(need).second) pending.push_back(need);
      }
    }
    return false;
  }

  Pipeline& pipeline_;
  const PartitionOptions options_;
  PartitionOptions used_;
  std::optional<EpiloguePlanner> planner_;  // Only if something may fold.
  std::map<int, MapRegion> reduced_;        // What is left of the stages that have been folded.
  std::vector<Group> groups_;
  std::vector<std::set<int>> needs_;  // For each group, those that must run before it.
  std::vector<bool> closed_;
  int last_source_ = -1;
  std::vector<std::set<int>> writers_;  // For each buffer.
};

void DropUnreadStores(std::vector<Group>& groups, const std::vector<int>& outputs) {
  std::set<int> wanted(outputs.begin(), outputs.end());
  for (auto group = groups.rbegin(); group != groups.rend(); ++group) {
    for (std::vector<Store>* stores : StoreListsOf(group->region)) {
      std::erase_if(*stores, [&](const Store& store) { return !wanted.contains(store.buffer); });
    }
    if (BuffersWritten(group->region).empty()) continue;
    for (int buffer : BuffersRead(group->region)) wanted.insert(buffer);
  }
  std::erase_if(groups, [](const Group& group) { return BuffersWritten(group.region).empty(); });
}

}  // namespace

std::vector<Group> GroupStages(Pipeline& pipeline, const std::vector<Placement>& placements,
                               PartitionOptions& options) {
  Grouper grouper(pipeline, placements, options);
  for (int id = 0; id < std::ssize(placements); ++id) {
    if (placements[id] == Placement::kUnused || placements[id] == Placement::kInlined) continue;
    for (Region& region : RegionsOf(pipeline, id)) {
      grouper.Add(std::move(region), id, placements[id] == Placement::kStoredApart);
    }
  }
  std::vector<Group> groups = grouper.InRunningOrder();
  DropUnreadStores(groups, pipeline.outputs);
  options = grouper.used();
  options.separate_epilogues &=
      std::ranges::any_of(groups, [](const Group& group) { return IsContraction(group.region); });
  return groups;
}

}  // namespace sce::lowering
