// Lines of a CSV file that a spreadsheet can open safely.
#pragma once

#include <string>
#include <vector>

#include "base/json_file.h"

namespace sce::report {

// Null is an empty cell, and fractions have six digits. Text is quoted, and gets an apostrophe in
// front if a spreadsheet would take it for a formula.
std::string CsvLine(const std::vector<RunJson>& cells);

}  // namespace sce::report
