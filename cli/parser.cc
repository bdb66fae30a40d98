// The only file that includes CLI11, which is slow to compile.
#include "cli/parser.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <cmath>
#include <type_traits>

#include "base/log.h"
#include "base/paths.h"
#include "base/suggest.h"
#include "base/text.h"

namespace sce {
namespace {

// What an option's target says about its values.
template <typename T>
struct ValueOf {
  using Type = T;
  static constexpr bool kMany = false;
};
template <typename T>
struct ValueOf<std::optional<T>> : ValueOf<T> {};
template <typename T>
struct ValueOf<std::vector<T>> : ValueOf<T> {
  static constexpr bool kMany = true;
};

// Stricter than CLI11, which reads 010 as octal and lets a negative number wrap around.
template <typename T>
T ParseOptionValue(const std::string& option, const std::string& text) {
  if constexpr (std::is_arithmetic_v<T>) {
    T value{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error == std::errc() && end == text.data() + text.size() && std::isfinite(value)) {
      return value;
    }
    throw InputError(fmt::format("{} takes a {}number{}, not '{}'", option,
                                 std::is_integral_v<T> ? "whole " : "",
                                 std::is_unsigned_v<T> ? " of 0 or more" : "", text));
  } else {
    return T(text);
  }
}

CLI::Option* AddOption(CLI::App& app, const OptionSpec& spec, bool* target) {
  return app.add_flag_callback(
      spec.name, [target] { *target = true; }, spec.help);
}

template <typename T>
CLI::Option* AddOption(CLI::App& app, const OptionSpec& spec, T* target) {
  using Value = typename ValueOf<T>::Type;
  const auto store = [name = spec.name, target](const CLI::results_t& texts) {
    if constexpr (ValueOf<T>::kMany) {
      target->assign(texts.begin(), texts.end());
    } else {
      *target = ParseOptionValue<Value>(name, texts.back());
    }
    return true;
  };
  CLI::Option* option = app.add_option(spec.name, CLI::callback_t(store), spec.help);
  option->type_name(std::is_arithmetic_v<Value>          ? "N"
                    : std::is_same_v<Value, std::string> ? "TEXT"
                                                         : "PATH");
  if constexpr (ValueOf<T>::kMany) {
    option->expected(1, -1)->allow_extra_args();
  } else if (spec.name.starts_with('-')) {
    option->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  }
  if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
    if (!spec.required) option->default_str(fmt::format("{}", *target));
  }
  return option;
}

void DescribeCommand(const Command& command, CLI::App& app) {
  // What is left over is refused later, with a suggestion.
  app.allow_extras()->require_subcommand(0, 1);
  std::string footer = "Example:";
  for (const auto line : Split(Trim(command.example), '\n')) footer += fmt::format("\n  {}", line);
  app.footer(footer);
  for (const OptionSpec& spec : command.options) {
    CLI::Option* option =
        std::visit([&](auto* target) { return AddOption(app, spec, target); }, spec.target);
    if (spec.required) option->description(spec.help + " (required)");
    if (spec.default_text) option->default_function(spec.default_text);
  }
  app.add_flag_callback(
      "--verbose", [] { SetConsoleLogLevel(LogLevel::kDebug); }, "Show the debug log too");
  for (const Command& subcommand : command.subcommands) {
    DescribeCommand(subcommand, *app.add_subcommand(subcommand.name, subcommand.summary)
                                     ->group(subcommand.hidden ? "" : "Commands"));
  }
}

void LookUpDefaults(CLI::App& app) {
  for (CLI::Option* option : app.get_options()) option->capture_default_str();
  for (CLI::App* chosen : app.get_subcommands()) LookUpDefaults(*chosen);
}

void RefuseLeftovers(const Command& command, const CLI::App& app, const std::string& usage) {
  for (const std::string& extra : app.remaining()) {
    if (extra == "--") continue;
    std::vector<std::string> valid;
    if (extra.starts_with('-')) {
      for (const CLI::Option* option : app.get_options()) {
        for (const std::string& name : option->get_lnames()) valid.push_back("--" + name);
      }
      const std::string flag(Split(extra, '=').front());
      throw InputError(
          fmt::format("{}\nSee `{} --help`.", UnknownNameMessage("flag", flag, valid), usage));
    }
    for (const Command& subcommand : command.subcommands) {
      if (!subcommand.hidden) valid.push_back(subcommand.name);
    }
    if (!valid.empty()) throw InputError(UnknownNameMessage("command", extra, valid));
    throw InputError(fmt::format("unexpected argument '{}'. See `{} --help`.", extra, usage));
  }
}

ExitCode RunChosenCommand(const Command& command, const CLI::App& app, const std::string& usage) {
  RefuseLeftovers(command, app, usage);
  for (const OptionSpec& spec : command.options) {
    // Checked here, so that a mistyped flag is reported as mistyped and not as missing.
    if (spec.required && app.count(std::string(Split(spec.name, ',').back())) == 0) {
      throw InputError(fmt::format("`{}` needs {}. Example: {}", usage, spec.name,
                                   Split(Trim(command.example), '\n').front()));
    }
  }
  for (const Command& subcommand : command.subcommands) {
    const CLI::App& its_app = *app.get_subcommand(subcommand.name);
    if (its_app.parsed()) {
      return RunChosenCommand(subcommand, its_app, usage + " " + subcommand.name);
    }
  }
  if (command.run) return command.run();
  fmt::print(stderr, "{}",
             app.help(app.get_parent() != nullptr ? app.get_parent()->get_name() : ""));
  return ExitCode::kBadInput;
}

}  // namespace

ExitCode ParseAndRun(const Command& root, std::span<const std::string> arguments) {
  CLI::App app(root.summary, root.name);
  app.set_version_flag("--version", fmt::format("{} {}", root.name, Version()));
  DescribeCommand(root, app);
  try {
    app.parse(std::vector<std::string>(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::Success& request) {
    LookUpDefaults(app);
    app.exit(request);
    return ExitCode::kDone;
  } catch (const CLI::ParseError& error) {
    throw InputError(fmt::format("{}. See --help.", error.what()));
  }
  return RunChosenCommand(root, app, root.name);
}

}  // namespace sce
