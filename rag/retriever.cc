#include "rag/retriever.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>
#include <tuple>

#include "rag/schema.h"
#include "rag/vector_index.h"
#include "strategy/schedule/strategy_proto.h"

namespace sce {
namespace {

// What each shortcoming of a win counts for, as a distance between embeddings.
constexpr double kRunnerUpDistance = 0.5;
constexpr double kOtherArchitectureDistance = 0.5;
constexpr double kUnmeasuredDistance = 2;
// Nearer than this, two regions differ by no more than a few per cent in a size.
constexpr double kSameLayerDistance = 0.02;
// Only a problem's newest wins are read.
constexpr size_t kMaxWinsOfProblem = 32;

// Points, and for each the problem and the region that it stands for.
struct LabelledIndex {
  void Add(const google::protobuf::RepeatedField<float>& point, int problem, int region) {
    if (!points) points.emplace(point.size());
    points->Add({point.data(), static_cast<size_t>(point.size())});
    labels.emplace_back(problem, region);
  }

  std::optional<VectorIndex> points;
  std::vector<std::pair<int, int>> labels;
};

struct Precedent {
  double distance;
  double score;  // The distance and the shortcomings. Lower is better.
  pb::Record record;
  int region;
};

double SimilarityAt(double distance) { return 1 / (1 + distance); }

template <typename Regions, typename OtherRegions>
bool HaveSameKinds(const Regions& a, const OtherRegions& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](const auto& x, const auto& y) { return x.kind() == y.kind(); });
}

// What suits float32 operands, which are converted on the way, is many times slower for others.
bool HaveLikeOperands(const pb::RegionShape& a, const pb::RegionShape& b) {
  const auto bytes = [](const pb::RegionShape& region) {
    return region.sizes().contains("element_bytes") ? region.sizes().at("element_bytes") : 4;
  };
  const bool has_operands = a.kind() == "contract" || a.kind() == "conv" || a.kind() == "attention";
  return (!has_operands || bytes(a) == bytes(b)) &&
         a.sizes().contains("column_sums") == b.sizes().contains("column_sums");
}

int HeaviestRegion(const pb::ProblemShape& problem) {
  const auto points = [](const pb::RegionShape& region) {
    return region.sizes().contains("points") ? region.sizes().at("points") : 0;
  };
  const auto heaviest = std::max_element(problem.regions().begin(), problem.regions().end(),
                                         [&](auto& a, auto& b) { return points(a) < points(b); });
  return static_cast<int>(heaviest - problem.regions().begin());
}

// The techniques that the record gave that region of its problem. A strategy that cuts the
// program differently offers its first region of the same kind. Null if it has none.
const pb::RegionStrategy* TechniquesOf(const Precedent& precedent) {
  const auto& regions = precedent.record.strategy().regions();
  const auto& shapes = precedent.record.problem().regions();
  if (HaveSameKinds(regions, shapes)) return &regions[precedent.region];
  const auto first = std::find_if(regions.begin(), regions.end(), [&](const auto& region) {
    return region.kind() == shapes[precedent.region].kind();
  });
  return first == regions.end() ? nullptr : &*first;
}

// A win of one region is its own result.
std::vector<pb::RegionResult> ResultsOf(const pb::Record& win) {
  std::vector<pb::RegionResult> results(win.region_results().begin(), win.region_results().end());
  if (win.problem().regions_size() == 1 &&
      HaveSameKinds(win.strategy().regions(), win.problem().regions()) &&
      win.strategy().free_text().empty()) {
    pb::RegionResult& own = results.emplace_back();
    *own.mutable_shape() = win.problem().regions(0);
    *own.mutable_strategy() = win.strategy().regions(0);
    own.set_latency_ms(win.metrics().latency_ms());
  }
  return results;
}

double Distance(const std::vector<float>& a, const std::vector<float>& b) {
  return std::sqrt(std::inner_product(a.begin(), a.end(), b.begin(), 0.0, std::plus(),
                                      [](double x, double y) { return (x - y) * (x - y); }));
}

}  // namespace

struct Retriever::State {
  // Measured ones first, then those of architecture `sm`, then the fastest.
  std::vector<pb::Record> WinsOf(int problem, int sm) const {
    std::vector<pb::Record> wins;
    store.Scan(schema::WinsPrefix(problems[problem]), Database::Order::kDescending,
               [&](std::string_view id, std::string_view) {
                 if (schema::Decode(id) > view.last_id) return true;
                 if (auto win = history.Find(schema::Decode(id))) wins.push_back(*std::move(win));
                 return wins.size() < kMaxWinsOfProblem;
               });
    std::ranges::stable_sort(wins, {}, [&](const pb::Record& win) {
      return std::tuple(win.outcome() != pb::Record::VERIFIED, win.device().sm() != sm,
                        win.metrics().latency_ms());
    });
    return wins;
  }

  // The `count` best by score. It looks further out until nothing there can be better.
  std::vector<Precedent> Search(const LabelledIndex& index, const std::vector<float>& query,
                                size_t count, size_t wins_each, int sm,
                                const std::string& excluded) const {
    std::vector<Precedent> best;
    for (size_t visited = 0; count > 0 && visited < index.labels.size();) {
      const std::vector<NearPoint> near = index.points->Search(query, 8 * (visited + count));
      if (near.size() <= visited) break;
      for (; visited < near.size(); ++visited) {
        const double distance = near[visited].distance;
        if (best.size() == count && best.back().score <= distance) return best;
        const auto [problem, region] = index.labels[near[visited].position];
        std::set<std::string> strategies;
        for (pb::Record& win : WinsOf(problem, sm)) {
          if (view.Excludes(win.problem()) || win.problem().key() == excluded) break;
          const double score =
              distance + kRunnerUpDistance * static_cast<double>(strategies.size()) +
              (sm != 0 && win.device().sm() != sm ? kOtherArchitectureDistance : 0) +
              (win.outcome() != pb::Record::VERIFIED ? kUnmeasuredDistance : 0);
          if (!strategies.insert(CanonicalBytes(win.strategy())).second) continue;
          best.insert(std::ranges::upper_bound(best, score, {}, &Precedent::score),
                      {distance, score, std::move(win), region});
          if (best.size() > count) best.pop_back();
          if (strategies.size() == wins_each) break;
        }
        if (best.size() == count && visited >= kMaxVisitedForEach * count) return best;
      }
    }
    return best;
  }

  // A history of unmeasured wins alone would otherwise be read to its end.
  static constexpr size_t kMaxVisitedForEach = 16;

  const History& history;
  const Database& store;
  HistoryView view;
  std::vector<std::string> problems;               // As the store's keys name them.
  std::map<std::string, LabelledIndex> by_family;  // Of problems' traits.
  std::map<std::string, LabelledIndex> by_kind;    // Of regions.
  std::map<std::string, LabelledIndex> results_by_kind;
};

Retriever::Retriever(const History& history, HistoryView view)
    : state_(std::make_unique<State>(State{history, history.store(), std::move(view)})) {
  State& state = *state_;
  state.view.last_id = std::min(state.view.last_id, history.LastId());
  pb::IndexEntry entry;
  state.store.Scan(schema::kEntries, Database::Order::kAscending, [&](auto key, auto bytes) {
    schema::Parse(bytes, entry);
    if (entry.first_record() > state.view.last_id) return true;
    const auto problem = static_cast<int>(state.problems.size());
    state.problems.emplace_back(key);
    state.by_family[entry.family()].Add(entry.traits(), problem, 0);
    for (int i = 0; i < entry.regions_size(); ++i) {
      state.by_kind[entry.regions(i).kind()].Add(entry.regions(i).embedding(), problem, i);
    }
    for (const pb::IndexEntry::Region& each : entry.results()) {
      state.results_by_kind[each.kind()].Add(each.embedding(), problem, 0);
    }
    return true;
  });
}

Retriever::~Retriever() = default;

std::vector<RetrievedSeed> Retriever::Seeds(const pb::ProblemShape& problem, const Target& target,
                                            int count, bool exclude_itself) const {
  if (problem.regions().empty() || count <= 0) return {};
  const auto wanted = static_cast<size_t>(count);
  std::vector<std::vector<Precedent>> precedents(problem.regions_size());
  for (int i = 0; i < problem.regions_size(); ++i) {
    const auto index = state_->by_kind.find(problem.regions(i).kind());
    if (index == state_->by_kind.end()) continue;
    // Twice as many, since neighbours often share a strategy.
    precedents[i] =
        state_->Search(index->second, Embed(problem.regions(i), problem.precision()), 2 * wanted,
                       wanted, target.sm, exclude_itself ? problem.key() : "");
    std::erase_if(precedents[i], [&](const Precedent& each) {
      return !HaveLikeOperands(problem.regions(i), each.record.problem().regions(each.region));
    });
  }

  std::vector<RetrievedSeed> seeds;
  std::set<std::string> taken;
  const int heaviest = HeaviestRegion(problem);
  for (size_t rank = 0; rank < precedents[heaviest].size() && seeds.size() < wanted; ++rank) {
    const Precedent& lead = precedents[heaviest][rank];
    pb::Strategy strategy = lead.record.strategy();
    if (!HaveSameKinds(lead.record.problem().regions(), problem.regions())) {
      strategy.Clear();
      for (int i = 0; i < problem.regions_size(); ++i) {
        const std::vector<Precedent>& own = precedents[i];
        const auto* techniques = own.empty() ? nullptr : TechniquesOf(own[rank % own.size()]);
        pb::RegionStrategy& region = *strategy.add_regions();
        region.set_kind(problem.regions(i).kind());
        if (techniques != nullptr) region = *techniques;
      }
    }
    for (pb::RegionStrategy& region : *strategy.mutable_regions()) {
      region.clear_source();
      region.clear_source_key();
    }
    if (taken.insert(CanonicalBytes(strategy)).second) {
      seeds.push_back({std::move(strategy), SimilarityAt(lead.distance), lead.record});
    }
  }
  return seeds;
}

std::vector<RecalledGenes> Retriever::ForRegion(const pb::RegionShape& region, uint64_t key,
                                                const std::string& precision,
                                                const std::string& project, const Target& target,
                                                int count) const {
  // Further off, the catalogue's seeds, which go by the region's own sizes, are the better guess.
  constexpr double kFurthest = 1.5;
  const std::vector<float> query = Embed(region, precision);
  std::multimap<std::pair<double, float>, RegionGenes> found;
  std::set<int> read;
  for (const auto* indexes : {&state_->results_by_kind, &state_->by_kind}) {
    const auto index = indexes->find(region.kind());
    if (index == indexes->end()) continue;
    for (const NearPoint& near : index->second.points->Search(query, size_t{8} * count)) {
      const int problem = index->second.labels[near.position].first;
      if (near.distance > kFurthest || !read.insert(problem).second) continue;
      for (const pb::Record& win : state_->WinsOf(problem, target.sm)) {
        if (state_->view.Excludes(win.problem()) || win.outcome() != pb::Record::VERIFIED) break;
        for (const pb::RegionResult& each : ResultsOf(win)) {
          if (each.shape().kind() != region.kind() || !HaveLikeOperands(region, each.shape()))
            continue;
          RegionGenes genes = FromProto(each.strategy());
          const bool is_own =
              !project.empty() && win.project() == project && genes.source_key == key;
          const double distance = Distance(query, Embed(each.shape(), win.problem().precision())) +
                                  (win.device().sm() != target.sm ? kOtherArchitectureDistance : 0);
          if (distance <= kFurthest && (genes.source.empty() || is_own))
            found.emplace(std::pair(distance, each.latency_ms()), std::move(genes));
        }
      }
    }
  }
  std::vector<RecalledGenes> choices;
  for (auto& [rank, genes] : found) {
    if (std::ssize(choices) < count &&
        std::ranges::count(choices, genes, &RecalledGenes::genes) == 0)
      choices.push_back({std::move(genes), rank.first < kSameLayerDistance});
  }
  return choices;
}

std::vector<KernelMatch> Retriever::Nearest(const Traits& traits, int count) const {
  const auto wanted = static_cast<size_t>(std::max(count, 0));
  const size_t of_one_family = std::max<size_t>(2, (wanted + 2) / 3);
  std::vector<KernelMatch> matches;
  for (const auto& [family, index] : state_->by_family) {
    for (Precedent& found : state_->Search(index, Embed(traits), of_one_family, 1, 0, "")) {
      matches.push_back({SimilarityAt(found.distance), std::move(found.record)});
    }
  }
  std::ranges::stable_sort(matches, std::greater<>(), &KernelMatch::similarity);
  matches.resize(std::min(wanted, matches.size()));
  return matches;
}

}  // namespace sce
