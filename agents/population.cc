#include "agents/population.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "agents/diagnosis.h"
#include "strategy/schedule/catalogue.h"
#include "strategy/schedule/strategy_proto.h"

namespace sce {

namespace {

// The parameters of its math units, which say how finely they compute. Mostly there are none.
std::map<std::string, int64_t> Fineness(const Candidate& candidate) {
  std::map<std::string, int64_t> fineness;
  if (candidate.written) return fineness;
  // These change what is summed, or in which type.
  const PartitionOptions cut = PartitionOptionsOf(candidate.genes().partition);
  if (cut.reorder_sums) fineness["sums"] = 1;
  if (cut.fold_norms) fineness["norms"] = 1;
  int region = 0;
  for (const auto& genes : candidate.screening.genes().regions()) {
    for (const pb::Technique& technique : genes.techniques()) {
      if (technique.group() != pb::MATH_UNIT) continue;
      for (const auto& [name, value] : technique.parameters()) {
        fineness[std::to_string(region) + technique.name() + name] = value;
      }
    }
    ++region;
  }
  return fineness;
}

// What it does that can change how a result rounds.
std::set<std::string> RoundingHabits(const Candidate& candidate) {
  std::set<std::string> habits;
  int region = 0;
  for (const auto& genes : candidate.screening.genes().regions()) {
    for (const pb::Technique& technique : genes.techniques()) {
      if (CanChangeRounding(static_cast<GeneGroup>(technique.group())))
        habits.insert(std::to_string(region) + technique.name());
    }
    ++region;
  }
  return habits;
}

}  // namespace

void Population::Add(Candidate candidate) { candidates_.push_back(std::move(candidate)); }

void Population::Amend(const pb::Evaluation& later) {
  const auto found = std::ranges::find(candidates_, later.candidate(), &Candidate::id);
  if (found == candidates_.end()) return;
  if (later.stage() == kCompareStage && later.outcome() == kAcceptedOutcome) {
    // A worker ranks its children against the time that the baseline takes on its own GPU.
    if (later.worker() != 0) found->screening.set_latency_ms(later.latency_ms());
    return;
  }
  if (later.stage() != kAlignStage) {
    found->verification = later;
    return;
  }
  found->aligned = true;
  found->claimed = FromProto(later.genes());
  *found->screening.mutable_genes() = later.genes();
  *found->screening.mutable_unconfirmed() = later.unconfirmed();
  found->screening.set_strategy(later.strategy());
}

void Population::DiscountLuck(const std::function<double(const Candidate&)>& luck_ms) {
  for (Candidate& candidate : candidates_) candidate.luck_ms = luck_ms(candidate);
}

const Candidate* Population::Find(std::string_view id) const {
  const auto found = std::ranges::find(candidates_, id, &Candidate::id);
  if (found != candidates_.end()) return &*found;
  return parent_ != nullptr ? parent_->Find(id) : nullptr;
}

std::vector<const Candidate*> Population::Ranked() const {
  // Candidates that round alike err alike: if one of them passes, it is by the luck of the draw.
  std::set<std::map<std::string, int64_t>> too_coarse;
  for (const Candidate& candidate : candidates_) {
    if (candidate.verification && Diagnose(candidate) == FailureKind::kPrecisionMiss) {
      too_coarse.insert(Fineness(candidate));
    }
  }
  too_coarse.erase(std::map<std::string, int64_t>());
  std::vector<const Candidate*> ranked;
  for (const Candidate& candidate : candidates_) {
    if (candidate.sound() && (too_coarse.empty() || !too_coarse.contains(Fineness(candidate)))) {
      ranked.push_back(&candidate);
    }
  }
  std::ranges::stable_sort(ranked, {}, [&](const Candidate* each) {
    return std::pair(each->id != pinned_, each->expected_ms());
  });
  return ranked;
}

const Candidate* Population::Leader() const {
  const std::vector<const Candidate*> ranked = Ranked();
  return ranked.empty() ? nullptr : ranked.front();
}

const Candidate* Population::Elite() const {
  const std::vector<const Candidate*> ranked = Ranked();
  const auto found = std::ranges::find_if(ranked, &Candidate::verified);
  return found == ranked.end() ? nullptr : *found;
}

const Candidate* Population::Challenger(double noise) const {
  constexpr double kDoubtForEachRejection = 0.03;
  std::map<std::string, int> rejections;
  int rejected = 0;
  for (const Candidate& candidate : candidates_) {
    if (!candidate.verification || candidate.sound() || candidate.written) continue;
    ++rejected;
    for (const std::string& habit : RoundingHabits(candidate)) ++rejections[habit];
  }
  const auto doubted_ms = [&](const Candidate* candidate) {
    double time_ms = candidate->expected_ms();
    for (const std::string& habit : RoundingHabits(*candidate)) {
      if (rejections[habit] == rejected) time_ms *= 1 + kDoubtForEachRejection * rejected;
    }
    return time_ms;
  };
  const Candidate* elite = Elite();
  std::vector<const Candidate*> challengers;
  for (const Candidate* candidate : Ranked()) {
    if (elite != nullptr && candidate->expected_ms() >= elite->expected_ms() * (1 - noise)) break;
    if (!candidate->verification) challengers.push_back(candidate);
  }
  if (challengers.empty()) return nullptr;
  return rejected == 0 ? challengers.front() : std::ranges::min(challengers, {}, doubted_ms);
}

std::vector<const Candidate*> Population::Survivors(int epoch, int size) const {
  std::vector<const Candidate*> survivors;
  int places_for_elders = (size + 1) / 2;
  for (const Candidate* candidate : Ranked()) {
    if (std::cmp_equal(survivors.size(), size)) break;
    if (candidate->born().epoch < epoch && --places_for_elders < 0) continue;
    survivors.push_back(candidate);
  }
  const Candidate* elite = Elite();
  if (elite != nullptr && std::ranges::count(survivors, elite) == 0) {
    if (std::cmp_equal(survivors.size(), size)) survivors.pop_back();
    survivors.push_back(elite);
    std::ranges::stable_sort(survivors, {}, &Candidate::expected_ms);
  }
  return survivors;
}

std::vector<const Candidate*> Population::Lineage(const Candidate& candidate) const {
  std::set<std::string> wanted = {candidate.id};
  std::vector<const Candidate*> lineage;
  for (auto each = candidates_.rbegin(); each != candidates_.rend(); ++each) {
    if (!wanted.contains(each->id)) continue;
    lineage.push_back(&*each);
    wanted.insert(each->parents.begin(), each->parents.end());
  }
  std::ranges::reverse(lineage);
  return lineage;
}

}  // namespace sce
