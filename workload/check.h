// `sce workload setup` and `check`: the steps before a search.
#pragma once

#include <filesystem>

#include "workload/session.h"

namespace sce::workload {

// Writes a site file: what is detected, then what `file` held unless `fresh`, then `from`. With
// neither of those, CUCo's file stands in. Throws InputError and EnvironmentError.
Printed SetUpSite(const std::filesystem::path& file, const std::filesystem::path& from, bool fresh);

// Evaluates `program`, or the seed if that is empty, in the workload's runs/check. Throws as
// Evaluator::ThrowRejected does, and InputError.
Printed CheckProgram(const Workload& workload, const std::filesystem::path& program);

}  // namespace sce::workload
