// Reads a run's files for a report. The run may be in progress, or only its results.json be left.
#pragma once

#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "base/json_file.h"

namespace sce::report {

inline constexpr const char* kExplanationsFile = "explanations.json";

// results.json, each of whose problems has an id, a name and a status. Throws InputError.
RunJson ReadResults(const std::filesystem::path& folder);

struct JournalLines {
  std::map<int, std::vector<RunJson>> by_problem;
  int damaged = 0;  // Lines that were skipped.
};

// Empty if there is no journal. Throws InputError if it is over 512 MiB.
JournalLines ReadJournalLines(const std::filesystem::path& folder);

}  // namespace sce::report
