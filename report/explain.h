// The parts of a report that need the problems themselves, and so PyTorch: what each technique of a
// native winner is worth, and how its source differs from where it began.
#pragma once

#include <filesystem>
#include <string>

namespace sce::report {

struct ExplainRequest {
  std::string problems;             // As --problems; empty for all.
  std::string device = "auto";      // On the CPU, times are estimates.
  std::filesystem::path suite_dir;  // If the run's checkout has moved.
};

// Adds each problem to the run's explanations.json as it is done. An estimate never replaces a
// measurement there. Throws InputError and EnvironmentError.
void Explain(const std::filesystem::path& folder, const ExplainRequest& asked);

}  // namespace sce::report
