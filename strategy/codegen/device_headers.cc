#include "strategy/codegen/device_headers.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "base/files.h"
#include "base/paths.h"
#include "base/text.h"

namespace sce {
namespace {

// Follows the preprocessor's conditionals, deciding those that test for SCE_EMULATE alone. An
// #include in the side that is dropped must not count as that header's one inclusion.
class EmulationConditionals {
 public:
  explicit EmulationConditionals(bool emulate) : emulate_(emulate) {}

  // The line as it is kept, or nothing.
  std::optional<std::string> Filter(std::string_view line) {
    const std::string_view directive = Trim(line);
    const bool was_active = Active();
    if (directive.starts_with("#if")) {
      const std::optional<bool> outcome = Decide(directive);
      open_.push_back({.decided = outcome.has_value(), .keeps = outcome.value_or(true)});
      if (outcome) return std::nullopt;
    } else if (!open_.empty() && directive.starts_with("#endif")) {
      const bool decided = open_.back().decided;
      open_.pop_back();
      if (decided) return std::nullopt;
    } else if (!open_.empty() && open_.back().decided && directive.starts_with("#el")) {
      Conditional& conditional = open_.back();
      conditional.done |= conditional.keeps;
      conditional.keeps = !conditional.done;
      if (conditional.done || directive.starts_with("#else")) return std::nullopt;
      conditional.decided = false;
      if (Active()) return "#" + std::string(directive.substr(std::string_view("#el").size()));
    }
    return was_active ? std::optional<std::string>(line) : std::nullopt;
  }

 private:
  struct Conditional {
    bool decided;
    bool keeps;
    bool done = false;  // An earlier side was kept.
  };

  bool Active() const {
    return std::all_of(open_.begin(), open_.end(), [](const Conditional& c) { return c.keeps; });
  }

  std::optional<bool> Decide(std::string_view directive) const {
    directive = Trim(directive.substr(0, directive.find("//")));
    if (directive == "#ifdef SCE_EMULATE" || directive == "#if defined(SCE_EMULATE)")
      return emulate_;
    if (directive == "#ifndef SCE_EMULATE" || directive == "#if !defined(SCE_EMULATE)")
      return !emulate_;
    return std::nullopt;
  }

  bool emulate_;
  std::vector<Conditional> open_;
};

}  // namespace

std::optional<std::string> FindDeviceHeader(std::string_view name) {
  const bool shared = name.starts_with("strategy/device/");
  if (!(shared || name.starts_with("strategy/kernels/")) || !name.ends_with(".cuh") ||
      name.find("..") != std::string_view::npos) {
    return std::nullopt;
  }
  std::error_code ignored;
  if (is_regular_file(ResourceRoot() / name, ignored)) return std::string(name);
  if (!shared) return std::nullopt;
  for (const auto& kind :
       std::filesystem::directory_iterator(ResourceRoot() / "strategy/kernels", ignored)) {
    const std::filesystem::path file = kind.path() / std::filesystem::path(name).filename();
    if (is_regular_file(file, ignored)) return file.lexically_relative(ResourceRoot()).string();
  }
  return std::nullopt;
}

std::string DeviceHeaders::Inline(std::string_view source, const Options& options) {
  std::set<std::string> included;
  std::string text;
  Append(source, "kernel.cu", options, included, text);
  return text;
}

void DeviceHeaders::Append(std::string_view source, const std::string& path, const Options& options,
                           std::set<std::string>& included, std::string& text) {
  constexpr std::string_view kInclude = "#include \"";
  EmulationConditionals conditionals(options.emulate);
  int number = 0;
  bool in_step = false;
  for (const std::string_view original : Split(source, '\n')) {
    ++number;
    const std::optional<std::string> line = conditionals.Filter(original);
    if (!line || *line == "#pragma once") {
      in_step = false;
    } else if (line->starts_with(kInclude)) {
      const std::string name =
          line->substr(kInclude.size(), line->find('"', kInclude.size()) - kInclude.size());
      const std::string header = FindDeviceHeader(name).value_or(name);
      if (included.insert(header).second) Append(Read(header), header, options, included, text);
      in_step = false;
    } else if (options.line_markers) {
      if (!in_step) text += fmt::format("#line {} \"{}\"\n", number, path);
      // A marker in a side that the compiler skips has no effect, so one follows each directive.
      in_step = !line->starts_with("#e");
      text += *line + '\n';
    } else if (!line->empty() || !text.ends_with("\n\n")) {
      text += *line + '\n';
    }
  }
}

const std::string& DeviceHeaders::Read(const std::string& path) {
  const std::lock_guard lock(mutex_);
  const auto found = texts_.find(path);
  return found != texts_.end() ? found->second : texts_[path] = ReadText(ResourcePath(path));
}

}  // namespace sce
