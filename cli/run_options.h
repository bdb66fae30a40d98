// What `sce run` and `sce verify` share.
#pragma once

#include <deque>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <variant>

#include "cli/command.h"
#include "run/run_request.h"

namespace sce {

// Flags that each override one key of the config. It must outlive the command.
class ConfigFlags {
 public:
  // `Value` is int, uint64_t, double or std::string.
  template <typename Value>
  void AddOption(Command& command, const std::string& name, const std::string& key,
                 const std::string& help) {
    flags_.push_back({name, key, std::optional<Value>(), ""});
    command.Option(name, &std::get<std::optional<Value>>(flags_.back().given), help);
    command.options.back().default_text = [this, key] { return DefaultText(key); };
  }
  // Where the command does not start from the default config, `text` is what --help shows.
  void ShowDefault(const std::string& key, const std::string& text) { own_defaults_[key] = text; }
  // A flag with no argument, which sets `key` to `value`.
  void AddSwitch(Command& command, const std::string& name, const std::string& key,
                 const std::string& value, const std::string& help);
  // The options for the search but its epochs, for the precision and for the language models.
  void AddSearchOptions(Command& command);
  // The options for the device, the judge and the machine's resources.
  void AddMachineOptions(Command& command);

  // Throws InputError for a value out of range.
  void ApplyTo(Config& config) const;

 private:
  struct Flag {
    std::string name;
    std::string key;
    std::variant<bool, std::optional<int>, std::optional<uint64_t>, std::optional<double>,
                 std::optional<std::string>>
        given;
    std::string switched_value;
  };
  std::string DefaultText(const std::string& key) const;

  std::deque<Flag> flags_;
  std::map<std::string, std::string> own_defaults_;
};

// Runs a settled request and prints its table, or its JSON.
ExitCode RunAndPrint(const RunRequest& request, const std::filesystem::path& out, bool resume,
                     bool json);

// This process's arguments, with "sce" first.
std::vector<std::string> TypedCommand();

}  // namespace sce
