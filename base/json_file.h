// The JSON files of a run directory.
#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string>

namespace sce {

inline constexpr int kRunFormat = 1;

using RunJson = nlohmann::ordered_json;

// Throws InputError unless it is an object whose `format` this release can read.
RunJson ReadRunJson(const std::filesystem::path& file);

// Indented, with a final newline. Bytes that are not UTF-8 are replaced.
std::string FormatRunJson(const RunJson& json);

// The field, or zero or "" if it is missing or of another type.
double NumberIn(const RunJson& object, const char* field);
std::string TextIn(const RunJson& object, const char* field);
// The field, or null.
const RunJson& FieldIn(const RunJson& object, const char* field);

}  // namespace sce
