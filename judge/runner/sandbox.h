// Confines a process that will run someone else's code. docs/eval.md says what this does not stop.
#pragma once

#include <filesystem>
#include <vector>

namespace sce::runner {

// Each acts on the calling process and all that it starts, for good, and says whether the system
// offers it. Call them in this order, while there is only one thread.

// Gives up capabilities, and the chance of gaining any.
bool DropPrivileges();
// With Landlock. Paths that do not exist are passed over.
bool RestrictFiles(const std::vector<std::filesystem::path>& readable,
                   const std::vector<std::filesystem::path>& writable);
// With seccomp: no network, no debugging of other processes, and no leaving the process group.
bool RestrictSystemCalls();

}  // namespace sce::runner
