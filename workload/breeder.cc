#include "workload/breeder.h"

#include <fmt/core.h>

#include <cmath>

#include "strategy/schedule/communication.h"

namespace sce::workload {
namespace {

class Breeder {
 public:
  Breeder(const Session& session, const Islands& islands, int generation)
      : session_(session),
        settings_(session.workload().settings),
        islands_(islands),
        generation_(generation),
        exploring_(generation <=
                   std::ceil(settings_.explore_fraction * settings_.generations - 1e-9)),
        phase_(exploring_ ? settings_.explore : settings_.exploit),
        tried_(islands.digests()) {}

  std::optional<PlannedChild> Plan(int island, int number, const TunableValues& recommended) {
    Trial child{fmt::format("gen_{}_island_{}_child_{}", generation_, island, number), generation_,
                island, exploring_ ? "explore" : "exploit"};
    Random random(StableHash(child.id, settings_.seed));
    const Trial& parent = islands_.DrawParent(island, exploring_, random);
    const Trial* mate = islands_.DrawMate(island, parent, random);
    if (const Trial* known = session_.Earlier(child.id); known != nullptr && IsTuned(*known)) {
      tried_.insert(Digest(known->source));
      return PlannedChild{*known};
    }
    const auto tuned = [&](const char* origin, const std::optional<Tuned>& made,
                           const Ranking& parents) {
      if (!made) return false;
      child.origin = origin;
      child.source = made->source;
      child.change = made->change;
      for (const Trial* each : parents) child.parents.push_back(each->id);
      return tried_.insert(Digest(child.source)).second;
    };

    const Trial& best = *islands_.members(island).front();
    if (tuned("recommendation", TakeValues(TunablesOf(best), recommended, 1, tried_, random),
              {&best})) {
      return PlannedChild{child};
    }
    const std::array<double, 4> weights = {phase_.diff, phase_.rewrite,
                                           mate != nullptr ? phase_.crossover : 0, phase_.tune};
    const std::string way =
        std::array{"diff", "rewrite", "crossover", "tune"}[random.Weighted(weights)];
    if (!session_.has_model() && way == "crossover" &&
        tuned("tune_crossover",
              TakeValues(TunablesOf(parent), TunablesOf(*mate).Values(), 0.5, tried_, random),
              {&parent, mate})) {
      return PlannedChild{child};
    }
    if ((!session_.has_model() || way == "tune") &&
        tuned("tune", Tune(TunablesOf(parent), exploring_, tried_, random), {&parent})) {
      return PlannedChild{child};
    }
    if (!session_.has_model()) return std::nullopt;
    child.origin = way != "tune" ? way : phase_.rewrite > phase_.diff ? "rewrite" : "diff";
    return ForModel(std::move(child), parent, way == "crossover" ? mate : nullptr, random);
  }

 private:
  static bool IsTuned(const Trial& trial) {
    return trial.origin.starts_with("tune") || trial.origin == "recommendation";
  }

  PlannedChild ForModel(Trial child, const Trial& parent, const Trial* mate, Random& random) const {
    child.parents = {parent.id};
    if (mate != nullptr) child.parents.push_back(mate->id);
    if (!phase_.temperatures.empty()) {
      child.temperature = phase_.temperatures[random.Below(phase_.temperatures.size())];
    }
    if (exploring_ && child.origin == "rewrite" && settings_.ranks > 1) {
      const std::vector<TechniqueSpec> techniques = CommunicationTechniques();
      child.technique = techniques[random.Below(techniques.size())].name;
    }
    return {std::move(child), &parent, mate};
  }

  const Session& session_;
  const Settings& settings_;
  const Islands& islands_;
  const int generation_;
  const bool exploring_;
  const Phase& phase_;
  std::set<std::string> tried_;  // With this generation's.
};

}  // namespace

std::vector<PlannedChild> PlanGeneration(const Session& session, const Islands& islands,
                                         int generation, const TunableValues& recommended) {
  const Settings& settings = session.workload().settings;
  Breeder breeder(session, islands, generation);
  std::vector<PlannedChild> children;
  for (int number = 1; number <= settings.children; ++number) {
    for (int island = 1; island <= settings.islands; ++island) {
      auto child = breeder.Plan(island, number, children.empty() ? recommended : TunableValues());
      if (child) children.push_back(*std::move(child));
    }
  }
  return children;
}

}  // namespace sce::workload
