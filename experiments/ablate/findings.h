// An ablation's figures as tables, plots, CSV and JSON.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "experiments/ablate/statistics.h"
#include "report/document.h"

namespace sce::ablate {

// What was run, on what, and how much of it counts.
std::string Describe(const Record& record, const Figures& figures);
// Empty if nothing counts.
std::vector<report::Section> Sections(const Record& record, const Figures& figures);

// "1.2% (-0.3 to 2.5)".
std::string AsPercent(const Interval& interval);

struct Findings {
  std::string table;  // For a terminal.
  std::string json;
};

// Writes the page to `page`, and the CSV beside it. Throws EnvironmentError.
Findings Publish(const Record& record, const std::filesystem::path& page);

}  // namespace sce::ablate
