// Recognises a program's harness, by the words that it usually has: its warm-up, its timing and
// its verification. Pure functions.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "workload/blocks.h"
#include "workload/settings.h"

namespace sce::workload {

// Which of "warm-up", "timing" and "verification" the code of `text` has. Comments count only for
// the warm-up, which code seldom names.
std::vector<std::string> HarnessPartsIn(std::string_view text, const Settings& settings);

// Whether `text` holds the words of a result, such as "Verification: PASS".
bool PrintsResult(std::string_view text, const Settings& settings);

// A warning for each block with a part of the harness in it.
std::vector<std::string> HarnessWarnings(const MarkedProgram& program, const Settings& settings,
                                         const std::string& file);

}  // namespace sce::workload
