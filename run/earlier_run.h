// Requests that take up an earlier run.
#pragma once

#include <filesystem>

#include "run/run_request.h"

namespace sce {

// Throws InputError if `request`, which is settled, would change what the run in `folder` searches
// or how it is judged. How much of the machine it uses, and for how long, may change.
void CheckResumable(const RunRequest& request, const std::filesystem::path& folder);

// A request that measures the winners of the run in `folder` and searches no further. It is not
// settled. Throws InputError if there is no run, or it has no kernels.
RunRequest VerificationOf(const std::filesystem::path& folder);

}  // namespace sce
