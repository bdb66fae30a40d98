// What `sce optimize` can do for a kernel that comes with no reference.
#pragma once

#include "agents/llm/client.h"
#include "optimize/optimize.h"

namespace sce {

// Writes and shows a model's draft, and returns its path. Throws Error if there is no usable one.
std::filesystem::path DraftReference(const OptimizeRequest& request, llm::Client& client);

// Profiles and diagnoses it as v0, unchecked.
OptimizeOutcome DiagnoseOnly(const OptimizeRequest& request, Judge& judge);

// The outcome of a command that needs a reference to go on, as `advice` says.
OptimizeOutcome NeedsReference(const std::string& advice, const KernelVersion* diagnosed);

}  // namespace sce
