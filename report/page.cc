#include "report/page.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "base/paths.h"

namespace sce::report {
namespace {

std::string PagePart(const std::string& name) {
  return ReadText(ResourcePath("report/page/" + name));
}

// cmake/ChartJs.cmake puts it there, in a build tree and in an installation.
std::string ChartLibrary() {
  const std::filesystem::path file =
      ExecutablePath().parent_path().parent_path() / "share/sce-chart.js/chart.min.js";
  if (!exists(file)) {
    throw EnvironmentError(fmt::format("{} is missing; build or install sce again", file.string()));
  }
  return ReadText(file);
}

// With no "<" in it, nothing can end its element.
std::string InertJson(const RunJson& data) {
  std::string inert;
  for (const char c : data.dump(-1, ' ', false, RunJson::error_handler_t::replace)) {
    if (c == '<') {
      inert += "\\u003c";
    } else {
      inert += c;
    }
  }
  return inert;
}

}  // namespace

std::string BuildPage(const RunJson& data, const std::vector<std::string>& scripts) {
  std::string code = PagePart("page.js");
  for (const std::string& script : scripts) code += PagePart(script);
  return FillInResource("report/page/page.html", {{"style", PagePart("page.css")},
                                                  {"data", InertJson(data)},
                                                  {"library", ChartLibrary()},
                                                  {"code", code}});
}

}  // namespace sce::report
