#include "run/yaml_file.h"

#include <fmt/core.h>

#include "base/error.h"
#include "base/files.h"

namespace sce {
namespace {

constexpr int64_t kMostYamlBytes = 64 << 10;

// YAML forbids tabs in indentation, but editors put them there.
std::string WithoutIndentingTabs(const std::string& text) {
  std::string result;
  bool indenting = true;
  for (const char c : text) {
    if (indenting && c == '\t') {
      result += "  ";
      continue;
    }
    indenting = c == '\n' || (indenting && c == ' ');
    result += c;
  }
  return result;
}

}  // namespace

std::optional<std::vector<YamlEntry>> ReadYamlEntries(const std::filesystem::path& file,
                                                      const std::string& if_no_keys) {
  const auto line_of = [&](const YAML::Mark& mark) {
    return fmt::format("{}:{}", file.string(), mark.line + 1);
  };
  try {
    const YAML::Node root = YAML::Load(WithoutIndentingTabs(ReadText(file, kMostYamlBytes)));
    if (root.IsNull()) return std::nullopt;
    if (!root.IsMap()) throw InputError(if_no_keys);
    std::vector<YamlEntry> entries;
    for (const auto& outer : root) {
      const std::string& name = outer.first.Scalar();
      if (outer.second.IsMap()) {
        for (const auto& inner : outer.second) {
          entries.push_back(
              {name + "." + inner.first.Scalar(), inner.second, line_of(inner.first.Mark())});
        }
      } else if (!outer.second.IsNull()) {
        entries.push_back({name, outer.second, line_of(outer.first.Mark())});
      }
    }
    return entries;
  } catch (const YAML::Exception& error) {
    throw InputError(fmt::format("{}: not valid YAML: {}", line_of(error.mark), error.msg));
  }
}

}  // namespace sce
