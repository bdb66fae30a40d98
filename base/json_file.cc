#include "base/json_file.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"

namespace sce {

RunJson ReadRunJson(const std::filesystem::path& file) {
  constexpr int kDeepestNesting = 32;
  const auto refuse_deep = [&](int depth, RunJson::parse_event_t, const RunJson&) {
    if (depth > kDeepestNesting) {
      throw InputError(fmt::format("{}: nested deeper than {}", file.string(), kDeepestNesting));
    }
    return true;
  };
  RunJson json = RunJson::parse(ReadText(file), refuse_deep, /*allow_exceptions=*/false);
  if (!json.is_object() || !json.contains("format") || !json["format"].is_number_integer()) {
    throw InputError(fmt::format("{}: damaged, or not written by sce run", file.string()));
  }
  if (json["format"].get<int>() > kRunFormat) {
    throw InputError(fmt::format("{}: format {} is newer than this sce reads; update sce",
                                 file.string(), json["format"].get<int>()));
  }
  return json;
}

std::string FormatRunJson(const RunJson& json) {
  return json.dump(1, ' ', /*ensure_ascii=*/false, RunJson::error_handler_t::replace) + "\n";
}

const RunJson& FieldIn(const RunJson& object, const char* field) {
  static const RunJson kNull;
  const auto found = object.find(field);
  return found == object.end() ? kNull : *found;
}

double NumberIn(const RunJson& object, const char* field) {
  const RunJson& value = FieldIn(object, field);
  return value.is_number() ? value.get<double>() : 0;
}

std::string TextIn(const RunJson& object, const char* field) {
  const RunJson& value = FieldIn(object, field);
  return value.is_string() ? value.get<std::string>() : "";
}

}  // namespace sce
