// A run as one page.
#pragma once

#include <filesystem>

namespace sce::report {

inline constexpr const char* kReportFile = "report.html";

// Needs only results.json, and shows what the journal, the kernels and explanations.json add. It
// starts neither Python nor a compiler. Throws InputError and EnvironmentError.
void WriteRunReport(const std::filesystem::path& folder, const std::filesystem::path& page);

// Writes the folder's report.html and logs its path, or else a warning. Never throws.
void LeaveRunReport(const std::filesystem::path& folder);

}  // namespace sce::report
