#include "workload/setting_table.h"

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "base/error.h"
#include "base/suggest.h"
#include "base/text.h"
#include "run/yaml_file.h"

namespace sce::workload {
namespace {

Assignment AssignmentOf(std::string_view name, const YAML::Node& value, const std::string& origin) {
  Assignment assignment{ReplaceAll(ToLower(Trim(name)), "-", "_"), {}, value.IsSequence(), origin};
  const auto add = [&](const YAML::Node& item) {
    if (!item.IsScalar()) {
      throw InputError(fmt::format("{}: {}: expected a value or a list of values", origin, name));
    }
    assignment.values.push_back(item.Scalar());
  };
  if (!assignment.is_list) add(value);
  for (const YAML::Node& item : value) add(item);
  return assignment;
}

// Stores an assignment in a target of any type.
class Store {
 public:
  Store(const Setting& setting, const Assignment& given)
      : setting_(setting), given_(given), text_(fmt::format("{}", fmt::join(given.values, ","))) {}

  void operator()(std::string* target) const { *target = text_; }
  void operator()(double* target) const { *target = Number(text_); }
  void operator()(int* target) const {
    const double number = Number(text_);
    if (number != std::floor(number)) Refuse("a whole number");
    *target = static_cast<int>(number);
  }
  void operator()(bool* target) const {
    if (!YAML::convert<bool>::decode(YAML::Node(ToLower(text_)), *target)) Refuse("true or false");
  }
  void operator()(std::vector<double>* target) const {
    target->clear();
    if (text_.empty()) return;
    for (const std::string_view item : Split(text_, ',')) target->push_back(Number(item));
  }
  void operator()(std::vector<std::string>* target) const {
    std::istringstream words(text_);
    *target = given_.is_list
                  ? given_.values
                  : std::vector<std::string>(std::istream_iterator<std::string>(words), {});
  }

 private:
  double Number(std::string_view text) const {
    double number = 0;
    if (!YAML::convert<double>::decode(YAML::Node(std::string(Trim(text))), number) ||
        !(number >= setting_.least && number <= setting_.most)) {
      Refuse(fmt::format("a number from {:g} to {:g}", setting_.least, setting_.most));
    }
    return number;
  }
  [[noreturn]] void Refuse(const std::string& expected) const {
    throw InputError(fmt::format("{}: {}: expected {}, got '{}'", given_.origin, setting_.name,
                                 expected, Printable(text_)));
  }

  const Setting& setting_;
  const Assignment& given_;
  const std::string text_;
};

std::string Spelled(const std::string& text) {
  YAML::Emitter emitter;
  emitter << YAML::SingleQuoted << text;
  return emitter.c_str();
}

template <typename Value>
std::string Spelled(const Value& value) {
  return fmt::format("{}", value);
}

template <typename Value>
std::string Spelled(const std::vector<Value>& values) {
  std::vector<std::string> items;
  for (const Value& value : values) items.push_back(Spelled(value));
  return fmt::format("[{}]", fmt::join(items, ", "));
}

}  // namespace

std::vector<Assignment> ReadAssignments(const std::filesystem::path& file) {
  const std::string no_keys = file.string() + ": expected lines such as 'key: value'";
  const auto entries = ReadYamlEntries(file, no_keys);
  if (!entries) throw InputError(no_keys);
  std::vector<Assignment> assignments;
  for (const auto& [key, value, origin] : *entries) {
    if (value.IsNull()) continue;
    Assignment next = AssignmentOf(key, value, origin);
    if (std::ranges::count(assignments, next.name, &Assignment::name) != 0) {
      throw InputError(fmt::format("{}: {} is given twice; keep one", origin, next.name));
    }
    assignments.push_back(std::move(next));
  }
  return assignments;
}

Assignment ParseAssignment(std::string_view text, const std::string& origin) {
  const size_t equals = text.find('=');
  if (equals == std::string_view::npos) {
    throw InputError(fmt::format("{}: expected NAME=VALUE, got '{}'", origin, text));
  }
  const std::string value(text.substr(equals + 1));
  try {
    const bool is_list = value.starts_with('[') && value.ends_with(']');
    return AssignmentOf(text.substr(0, equals), is_list ? YAML::Load(value) : YAML::Node(value),
                        origin);
  } catch (const YAML::Exception& error) {
    throw InputError(fmt::format("{}: '{}' is not a YAML list: {}", origin, value, error.msg));
  }
}

bool Assign(std::span<const Setting> table, const Assignment& assignment) {
  const auto setting = std::ranges::find(table, assignment.name, &Setting::name);
  if (setting == table.end()) return false;
  std::visit(Store(*setting, assignment), setting->target);
  return true;
}

std::string UnknownSettingMessage(std::span<const Setting> table, const Assignment& assignment) {
  std::vector<std::string> names;
  for (const Setting& setting : table) names.push_back(setting.name);
  return assignment.origin + ": " + UnknownNameMessage("setting", assignment.name, names);
}

std::string FormatSettings(std::span<const Setting> table) {
  std::string text;
  std::string open_section;
  for (const Setting& setting : table) {
    const size_t dot = setting.name.find('.');
    const std::string section = dot == std::string::npos ? "" : setting.name.substr(0, dot);
    if (section != open_section && !section.empty()) text += fmt::format("\n{}:\n", section);
    open_section = section;
    text +=
        fmt::format("{}{}: {}{}{}\n", section.empty() ? "" : "  ", setting.name.substr(dot + 1),
                    std::visit([](const auto* value) { return Spelled(*value); }, setting.target),
                    setting.help.empty() ? "" : " # ", setting.help);
  }
  return text;
}

}  // namespace sce::workload
