// Files of settings in YAML: keys, which may stand in sections.
#pragma once

#include <yaml-cpp/yaml.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace sce {

struct YamlEntry {
  std::string key;  // "key" or "section.key", as written.
  YAML::Node value;
  std::string origin;  // Such as "site.yaml:3".
};

// The entries of a file of up to 64 KiB in order, without empty sections; nothing if it holds no
// document. Throws InputError, with the message `if_no_keys` for a document such as a list.
std::optional<std::vector<YamlEntry>> ReadYamlEntries(const std::filesystem::path& file,
                                                      const std::string& if_no_keys);

}  // namespace sce
