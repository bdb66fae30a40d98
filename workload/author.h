// Has a language model write a workload's children, repair them, and say what to try next.
// Thread-safe. These throw as Session::Ask does.
#pragma once

#include <string>

#include "workload/islands.h"
#include "workload/session.h"

namespace sce::workload {

// `child` has its origin, which names the prompt, but no source yet. `mate` is for a crossover.
// Both return it settled.
Trial WriteChild(Session& session, const Islands& islands, const Trial& child, const Trial& parent,
                 const Trial* mate, const std::string& recommendations);
// `failed` is what came of `child`, or of its last repair.
Trial RepairChild(Session& session, const Islands& islands, Trial child, const Trial& failed,
                  int attempt);

// Advice drawn from the run so far; `earlier` if the model gives none.
std::string AskForRecommendations(Session& session, const Islands& islands, int generation,
                                  const std::string& earlier);

}  // namespace sce::workload
