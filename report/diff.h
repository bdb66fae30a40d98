// The difference between two sources.
#pragma once

#include <string>
#include <string_view>

namespace sce::report {

// Unified hunks with no file names, by the system's `diff`. Empty for equal texts. Throws
// EnvironmentError.
std::string UnifiedDiff(std::string_view before, std::string_view after);

}  // namespace sce::report
