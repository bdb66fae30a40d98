// The SCE Manager decides which strategies are tried: it seeds the population and breeds from it.
// It never sees a kernel's text.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "agents/population.h"
#include "agents/prophet.h"
#include "agents/region_breeder.h"
#include "agents/revisor.h"
#include "agents/search_options.h"
#include "agents/translator.h"
#include "rag/retriever.h"
#include "roofline/cost_model.h"
#include "strategy/schedule/random.h"

namespace sce {

// Its choices depend only on the seed, the problem and what it is passed. The drafts that it
// returns have different plans, none of which is in the population. For one thread at a time. What
// it is given must outlive it.
class Manager {
 public:
  // `retriever` is null where history is not to be used.
  Manager(const Task& task, const SearchOptions& options, Translator& translator, Revisor& revisor,
          Prophet& prophet, const CostModel& model, const Retriever* retriever);

  // The `given` strategies, then up to `options.seeds` more: from history and from the catalogue
  // by turns, and mutants of those if they run out.
  std::vector<Draft> Seed(std::span<const ProgramGenes> given, const pb::Guidance& guidance);

  // Up to `options.population` children; fewer once the neighbourhood is used up.
  std::vector<Draft> Breed(const Population& population, const pb::Guidance& guidance, Round round);

  // At most one child, which gives each region the genes under which it has been fastest.
  std::vector<Draft> Recombine(const Population& population);

 private:
  // Adds untried cuts: crosses of the leader's with others, and those one step from it.
  void Recut(const Candidate& leader, const Population& population, const RegionLedger& ledger,
             const pb::Guidance& guidance, Round round, std::vector<Draft>& children);
  // Adds the leader's first untried neighbour in a team's direction, which mutation may miss.
  void StepInDirection(const Candidate& leader, const Population& population,
                       const pb::Guidance& guidance, std::vector<Draft>& children);
  // The guidance's leads, and one step from `leader` for each technique that it calls for.
  std::vector<Idea> AdvisedIdeas(const Candidate& leader, const pb::Guidance& guidance);
  Idea ProposeChild(std::span<const Candidate* const> parents, const pb::Guidance& guidance,
                    Random& random);
  // Empty if the two have no region in common.
  std::optional<ProgramGenes> Crossed(const Candidate& first, const Candidate& second,
                                      Random& random);
  const Candidate& Tournament(std::span<const Candidate* const> parents, Random& random) const;
  bool MutatesItsCut(const Draft& parent, const pb::Guidance& guidance, Random& random);
  ProgramGenes Mutant(const Draft& parent, const pb::Guidance& guidance, Random& random);
  std::vector<double> RegionTimes(const Draft& draft) const;

  // Adds the idea to `children` if it fits the device and its plan is new.
  void Admit(const Idea& idea, const Population& population, std::vector<Draft>& children);
  // Keeps the first `spared` drafts, and fills up to `count` with those the model ranks best.
  void Shortlist(size_t spared, size_t count, Random& random, std::vector<Draft>& drafts) const;
  size_t CompileBudget(int wanted) const;
  Random RandomFor(Round round) const;

  const Task& task_;
  const SearchOptions options_;
  Translator& translator_;
  Revisor& revisor_;
  Prophet& prophet_;
  const CostModel& model_;
  const Retriever* const retriever_;
  RegionBreeder regions_;
};

}  // namespace sce
