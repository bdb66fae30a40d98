// The figures that sum a run up. They are derived from results.json's problems alone.
#pragma once

#include <span>
#include <string>

#include "base/json_file.h"

namespace sce {

// `summary`, less its wall time. Of the numbers in `problems`, those with no row are pending.
RunJson Summarize(const RunJson& rows, std::span<const int> problems);

// A whole results.json as text for a terminal.
std::string ClosingTable(const RunJson& results);

}  // namespace sce
