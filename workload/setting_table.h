// Settings that are described once, in a table, and read from YAML or flags and written back by it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace sce::workload {

struct Setting {
  std::string name;  // "key" or "section.key". Those of one section stand together.
  std::variant<bool*, int*, double*, std::string*, std::vector<std::string>*, std::vector<double>*>
      target;
  std::string help;
  double least = 0;  // Of each number.
  double most = 1e9;
};

// A value as the user gave it.
struct Assignment {
  std::string name;  // In lower case.
  std::vector<std::string> values;
  bool is_list = false;
  std::string origin;  // Such as "site.yaml:3".
};

// Those of a YAML file of up to 64 KiB, without the null ones. Throws InputError.
std::vector<Assignment> ReadAssignments(const std::filesystem::path& file);
// From "name=value" or "name=[a, b]". Throws InputError.
Assignment ParseAssignment(std::string_view text, const std::string& origin);

// False if the table has no such name. Throws InputError for a value that does not fit.
bool Assign(std::span<const Setting> table, const Assignment& assignment);
// What to say when it has not.
std::string UnknownSettingMessage(std::span<const Setting> table, const Assignment& assignment);

// YAML that ReadAssignments reads, with each setting's help as a comment.
std::string FormatSettings(std::span<const Setting> table);

}  // namespace sce::workload
