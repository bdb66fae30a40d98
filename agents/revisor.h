// The Kernel Revisor mends what does not fit, compile, launch or match. It knows no technique by
// name: it tries the neighbouring strategies, and takes one whose plan eases the fault.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "agents/diagnosis.h"
#include "agents/population.h"
#include "agents/search_options.h"
#include "agents/translator.h"
#include "roofline/cost_model.h"

namespace sce {

// Says whether a candidate id has not been seen before.
using IsNew = std::function<bool(const std::string& id)>;

// For one thread at a time. What it is given must outlive it.
class Revisor {
 public:
  Revisor(const Task& task, const SearchOptions& options, Translator& translator,
          const CostModel& model)
      : task_(task), options_(options), translator_(translator), model_(model) {}

  // Plans `genes`, shrinking them if they overflow shared memory, registers or a launch limit.
  // Nothing if that fails, or the plan is not new.
  std::optional<Draft> Fit(const ProgramGenes& genes, const IsNew& is_new);

  // A child for each candidate that failed or spilled in `round` and has no such child yet. A chain
  // of repairs is at most `repair_tries` long, and a round gets no more of them than it had
  // children, so asking again and again comes to an end.
  std::vector<Draft> Repair(const Population& population, Round round);

 private:
  std::optional<Draft> RepairLarge(FailureKind kind, const Candidate& candidate,
                                   const Population& population, const IsNew& is_new);
  std::optional<Draft> RepairOne(const Candidate& candidate, const Population& population,
                                 const IsNew& is_new);

  const Task& task_;
  const SearchOptions options_;
  Translator& translator_;
  const CostModel& model_;
};

}  // namespace sce
