// The paper's results, made from a measured run and set beside the published figures.
#pragma once

#include <filesystem>
#include <string>

namespace sce::report {

// Reads results.json in `folder`, and ablation.json and cold/results.json if they are there. Writes
// tables.md, problems.csv and plots.html to `out`, and returns the tables. Throws InputError, also
// for estimates, and EnvironmentError.
std::string WritePaperResults(const std::filesystem::path& folder,
                              const std::filesystem::path& out);

}  // namespace sce::report
