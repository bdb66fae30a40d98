// One HTML file that needs no network: the style, the scripts, Chart.js and the data are all in it.
#pragma once

#include <string>
#include <vector>

#include "base/json_file.h"

namespace sce::report {

// `scripts` are files of report/page. They run after page.js, and find `data` as DATA.
// Throws EnvironmentError if the installation lacks a file.
std::string BuildPage(const RunJson& data, const std::vector<std::string>& scripts);

}  // namespace sce::report
