#include "agents/delegation.h"

#include <algorithm>
#include <map>
#include <set>

#include "agents/region_ledger.h"
#include "strategy/schedule/catalogue.h"

namespace sce {
namespace delegation {
namespace {

// What the host takes for one step of PyTorch's and the launches after it. The device's clock does
// not see this, but a caller waits for it where the kernels are short.
constexpr double kHostMsPerStep = 0.025;
constexpr size_t kMostTrials = 12;

// Twins go to PyTorch together.
struct Trial {
  std::set<int> anchors;
  double gain_ms = 0;  // At the most, since the pointwise work may cost a pass of its own.
};

double CallMs(const ProgramPlan& plan, double device_ms) {
  const auto steps = std::ranges::count_if(plan.program.regions, [](const Region& region) {
    return std::holds_alternative<FallbackRegion>(region);
  });
  return std::max(device_ms, kHostMsPerStep * static_cast<double>(steps));
}

// By the region's anchor.
std::map<int, double> AnchorMs(const Program& program, const pb::Evaluation& screening) {
  std::map<int, double> times_ms;
  for (int region = 0; region < std::ssize(program.anchors); ++region) {
    times_ms[program.anchors[region]] +=
        screening.region_ms().empty() ? screening.latency_ms() : screening.region_ms(region);
  }
  return times_ms;
}

}  // namespace
}  // namespace delegation

bool DelegatesToPyTorch(const ProgramGenes& genes) { return genes.partition.contains(kInPyTorch); }

std::optional<Draft> Delegate(const Task& task, Translator& translator,
                              const Population& population, const Candidate& native, double noise,
                              const ProbeFunction& probe) {
  using delegation::Trial;
  const RegionLedger ledger(task, translator, population, native);
  const auto plan = [&](const std::set<int>& anchors) -> std::optional<Draft> {
    Genes partition = native.genes().partition;
    partition[kInPyTorch] = GenesOf({.in_pytorch = anchors})[kInPyTorch];
    auto planned = translator.Plan(ledger.Under(partition).genes);
    if (auto* draft = std::get_if<Draft>(&planned)) return std::move(*draft);
    return std::nullopt;
  };

  const Cut& cut = translator.CutFor(native.genes().partition);
  std::map<int, uint64_t> key_of;
  std::set<int> anchors;
  for (size_t region = 0; region < cut.keys.size(); ++region) {
    const int anchor = cut.program.anchors[region];
    if (anchor < 0 || std::holds_alternative<FallbackRegion>(cut.program.regions[region])) continue;
    key_of.try_emplace(anchor, cut.keys[region]);
    anchors.insert(anchor);
  }
  const std::optional<Draft> all = anchors.empty() ? std::nullopt : plan(anchors);
  if (!all) return std::nullopt;
  const pb::Evaluation of_all = probe(*all);
  if (of_all.outcome() != kAcceptedOutcome) return std::nullopt;

  std::map<int, double> native_ms = delegation::AnchorMs(cut.program, native.screening);
  std::map<int, double> pytorch_ms = delegation::AnchorMs(all->plan->program, of_all);
  std::map<uint64_t, Trial> by_key;
  for (const auto& [anchor, key] : key_of) {
    by_key[key].anchors.insert(anchor);
    by_key[key].gain_ms += native_ms[anchor] - pytorch_ms[anchor];
  }
  std::vector<Trial> trials;
  for (auto& [key, trial] : by_key) {
    if (trial.gain_ms > noise * native.time_ms()) trials.push_back(std::move(trial));
  }
  std::ranges::stable_sort(trials, std::greater(), &Trial::gain_ms);
  // The smallest gains share the last trial.
  for (; trials.size() > delegation::kMostTrials; trials.pop_back()) {
    trials[trials.size() - 2].anchors.merge(trials.back().anchors);
  }

  std::optional<Draft> best;
  std::set<int> kept;
  double best_ms = delegation::CallMs(*native.plan, native.time_ms());
  for (Trial& trial : trials) {
    trial.anchors.insert(kept.begin(), kept.end());
    std::optional<Draft> draft = plan(trial.anchors);
    if (!draft) continue;
    const pb::Evaluation timed = trial.anchors == anchors ? of_all : probe(*draft);
    const double call_ms = delegation::CallMs(*draft->plan, timed.latency_ms());
    if (timed.outcome() != kAcceptedOutcome || call_ms >= best_ms * (1 - noise)) continue;
    best = std::move(draft);
    best_ms = call_ms;
    kept = trial.anchors;
  }
  if (best) {
    best->origin = kDelegationOrigin;
    best->parents = {native.id};
  }
  return best;
}

}  // namespace sce
