// The sections on speed-ups. `results` is a measured results.json, and `paper` is published.json.
#pragma once

#include <vector>

#include "base/json_file.h"
#include "report/document.h"

namespace sce::report {

// Verified problems' `baseline` field over their time, in ascending order.
std::vector<double> SpeedupsOver(const RunJson& rows, const char* baseline);
// To two places, or "" if there are none.
std::string GeometricMeanText(const std::vector<double>& values);

Section SuiteSpeedups(const RunJson& results, const RunJson& paper);
Section FamilySpeedups(const RunJson& results, const RunJson& paper);
Section EpochSpeedups(const RunJson& results);
Section ProblemSpeedups(const RunJson& results);
std::string ProblemsCsv(const RunJson& results);

}  // namespace sce::report
