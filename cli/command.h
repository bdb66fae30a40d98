// How a command of `sce` declares itself. To add one, write cli/NAME_command.cc:
//
//   namespace sce {
//   void DeclareGreetCommand(Command& sce) {
//     auto name = std::make_shared<std::string>("world");
//     sce.Subcommand("greet", "Say hello", "sce greet --name you")
//         .Option("--name", name.get(), "Whom to greet")
//         .Run([name] { fmt::print("hello {}\n", *name); return ExitCode::kDone; });
//   }
//   }  // namespace sce
//
// The build lists every such file in the registry; two_words_command.cc defines
// DeclareTwoWordsCommand. An sce::Error that a command throws ends the program with its message
// and its exit code.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <list>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "base/error.h"

namespace sce {

// Where an option's value goes. What is there beforehand is the default; an optional stays empty
// unless the option is given. A bool makes a flag. A vector takes several values.
using OptionTarget =
    std::variant<bool*, int*, int64_t*, uint64_t*, double*, std::string*, std::filesystem::path*,
                 std::optional<int>*, std::optional<int64_t>*, std::optional<uint64_t>*,
                 std::optional<double>*, std::optional<std::string>*,
                 std::optional<std::filesystem::path>*, std::vector<std::string>*,
                 std::vector<std::filesystem::path>*>;

struct OptionSpec {
  std::string name;  // "--epochs", or "FILE" for a positional argument.
  OptionTarget target;
  std::string help;
  bool required = false;
  // For a target that does not hold its default. Only --help calls it.
  std::function<std::string()> default_text;
};

// A description only: parser.cc acts on it. Targets must live as long as the Run function does.
struct Command {
  std::string name;
  std::string summary;
  std::string example;  // Whole command lines, one to a line. Every --help shows it.
  bool hidden = false;
  std::vector<OptionSpec> options;
  std::list<Command> subcommands;
  std::function<ExitCode()> run;  // Empty where a subcommand must follow.

  // Returns the new command.
  Command& Subcommand(std::string its_name, std::string its_summary, std::string its_example) {
    subcommands.push_back({std::move(its_name), std::move(its_summary), std::move(its_example)});
    return subcommands.back();
  }
  Command& Option(std::string option, OptionTarget target, std::string help) {
    options.push_back({std::move(option), target, std::move(help), false});
    return *this;
  }
  Command& RequiredOption(std::string option, OptionTarget target, std::string help) {
    options.push_back({std::move(option), target, std::move(help), true});
    return *this;
  }
  // Leaves it out of help and suggestions.
  Command& Hide() {
    hidden = true;
    return *this;
  }
  Command& Run(std::function<ExitCode()> action) {
    run = std::move(action);
    return *this;
  }
};

// Adds the command of every cli/*_command.cc to `sce`. The build generates it.
void DeclareCommands(Command& sce);

}  // namespace sce
