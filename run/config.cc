#include "run/config.h"

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <charconv>
#include <set>
#include <variant>

#include "base/error.h"
#include "base/paths.h"
#include "base/suggest.h"
#include "base/text.h"
#include "run/yaml_file.h"

namespace sce {
namespace {

struct ConfigKey {
  std::string name;
  std::variant<bool*, int*, uint64_t*, double*, std::string*> target;
  double least = 0;
  double most = 0;
  std::vector<std::string> choices;  // For text; empty allows any.
};

// Keys of one section stand together.
std::vector<ConfigKey> KeysOf(Config& config) {
  SearchOptions& search = config.search;
  llm::Options& llm = config.llm;
  SlurmOptions& slurm = config.slurm;
  return {
      {"search.seed", &search.seed, 0, 0x1p64},
      {"search.epochs", &search.epochs, 0, 1000},
      {"search.generations", &search.generations, 1, 1000},
      {"search.population", &search.population, 1, 1000},
      {"search.seeds", &search.seeds, 0, 1000},
      {"search.tournament", &search.tournament, 1, 1000},
      {"search.crossover_rate", &search.crossover_rate, 0, 1},
      {"search.repair_tries", &search.repair_tries, 0, 10},
      {"search.noise", &search.noise, 0, 0.5},
      {"search.roofline_margin", &search.roofline_margin, 0, 1},
      {"search.stall_margin", &search.stall_margin, 0, 1},
      {"search.roofline", &search.roofline},
      {"search.rag", &search.rag},
      {"search.cpu_compile_share", &search.cpu_compile_share, 0.01, 1},
      {"search.pytorch_regions", &search.pytorch_regions},
      {"team.workers", &search.team.workers, 0, 64},
      {"team.plateau", &search.team.plateau, 0, 1000},
      {"team.plateau_workers", &search.team.plateau_workers, 1, 64},
      {"team.small_gain", &search.team.small_gain, 0, 0.5},
      {"judge.precision", &config.precision, 0, 0, {"auto", "torch", "strict", "tf32"}},
      {"judge.baselines", &config.baselines},
      {"judge.teeth", &config.inject_faults},
      {"judge.profile", &config.profile},
      {"machine.executor", &config.executor, 0, 0, {"auto", "local", "slurm"}},
      {"machine.device", &config.device},
      {"machine.target", &config.target},
      {"machine.wgmma", &config.wgmma},
      {"machine.history", &config.history},
      {"machine.project", &config.project},
      {"machine.jobs", &config.jobs, 0, 1024},
      {"machine.concurrent_problems", &config.concurrent_problems, 0, 256},
      {"machine.time_limit_s", &config.time_limit_s, 0, 1e8},
      {"slurm.jobs", &slurm.jobs, 1, 256},
      {"slurm.partition", &slurm.partition},
      {"slurm.account", &slurm.account},
      {"slurm.time_limit", &slurm.time_limit},
      {"slurm.gres", &slurm.gres},
      {"slurm.constraint", &slurm.constraint},
      {"slurm.memory", &slurm.memory},
      {"slurm.cpus", &slurm.cpus, 1, 1024},
      {"slurm.options", &slurm.options},
      {"slurm.poll_s", &slurm.poll_s, 0.1, 3600},
      {"slurm.lost_after_s", &slurm.lost_after_s, 2, 86400},
      {"slurm.linger_s", &slurm.linger_s, 2, 86400},
      {"llm.model", &llm.model},
      {"llm.manager", &llm.manager},
      {"llm.translator", &llm.translator},
      {"llm.revisor", &llm.revisor},
      {"llm.url", &llm.url},
      {"llm.prices", &llm.prices},
      {"llm.only", &llm.only},
      {"llm.crossover", &llm.crossover, 0, 0, {"strategy", "code"}},
      {"llm.language", &llm.language, 0, 0, {"cuda", "triton"}},
      {"llm.children", &llm.children, 1, 100},
      {"llm.repair_tries", &llm.repair_tries, 0, 10},
      {"llm.prompts", &llm.prompts},
      {"llm.notes", &llm.notes},
      {"llm.share_history", &llm.share_history},
      {"llm.concurrency", &llm.concurrency, 1, 256},
      {"llm.timeout_s", &llm.timeout_s, 0.1, 86400},
      {"llm.retries", &llm.retries, 0, 20},
      {"llm.reply_tokens", &llm.reply_tokens, 1, 1e6},
      {"llm.max_tokens", &llm.max_tokens, 0, 1e15},
      {"llm.max_tokens_per_problem", &llm.max_tokens_per_problem, 0, 1e15},
      {"llm.max_dollars", &llm.max_dollars, 0, 1e9},
      {"llm.max_dollars_per_problem", &llm.max_dollars_per_problem, 0, 1e9},
  };
}

// Each Assign stores the value and returns "", or returns what is wrong with it.
template <typename Number>
std::string Assign(const ConfigKey& key, std::string_view text, Number* target) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const auto real = static_cast<double>(value);
  if (error != std::errc() || end != text.data() + text.size() ||
      !(real >= key.least && real <= key.most)) {
    return fmt::format("expected a {}number from {:g} to {:g}, got '{}'",
                       std::is_integral_v<Number> ? "whole " : "", key.least, key.most, text);
  }
  *target = value;
  return "";
}

std::string Assign(const ConfigKey& /*key*/, std::string_view text, bool* target) {
  const bool valid = YAML::convert<bool>::decode(YAML::Node(ToLower(text)), *target);
  return valid ? "" : fmt::format("expected true or false, got '{}'", text);
}

std::string Assign(const ConfigKey& key, std::string_view text, std::string* target) {
  if (text.empty()) return "expected a value";
  const std::string value = key.choices.empty() ? std::string(text) : ToLower(text);
  if (!key.choices.empty() && std::ranges::count(key.choices, value) == 0) {
    return UnknownNameMessage("value", text, key.choices);
  }
  *target = value;
  return "";
}

std::string ValueOf(const ConfigKey& key) {
  return std::visit([](const auto* value) { return fmt::format("{}", *value); }, key.target);
}

// "epochs" is nearer to "search.epochs" than its spelling says, so the last part is tried alone.
std::string UnknownKeyMessage(std::string_view name, const std::vector<ConfigKey>& keys) {
  const auto last_part = [](std::string_view key) { return key.substr(key.rfind('.') + 1); };
  std::vector<std::string> parts;
  parts.reserve(keys.size());
  for (const ConfigKey& key : keys) parts.emplace_back(last_part(key.name));
  const auto nearest = std::ranges::find(parts, NearestName(last_part(name), parts));
  return fmt::format("unknown config key '{}'; did you mean '{}'?", name,
                     keys[nearest - parts.begin()].name);
}

}  // namespace

void SetConfigValue(std::string_view key, std::string_view value, std::string_view origin,
                    Config& config) {
  const std::vector<ConfigKey> keys = KeysOf(config);
  std::string name = ToLower(key);
  std::ranges::replace(name, '-', '_');
  const auto found = std::ranges::find(keys, name, &ConfigKey::name);
  if (found == keys.end()) {
    throw InputError(fmt::format("{}: {}", origin, UnknownKeyMessage(key, keys)));
  }
  const std::string fault =
      std::visit([&](auto* target) { return Assign(*found, Trim(value), target); }, found->target);
  if (!fault.empty()) throw InputError(fmt::format("{}: {}: {}", origin, name, fault));
}

void ApplyConfigFile(const std::filesystem::path& file, Config& config) {
  const auto entries = ReadYamlEntries(
      file, file.string() + ": expected sections such as 'search:', as in configs/default.yaml");
  if (!entries) return;
  std::set<std::string> seen;
  for (const auto& [key, value, origin] : *entries) {
    if (!seen.insert(ToLower(key)).second) {
      throw InputError(fmt::format("{}: {} is given twice; keep one", origin, key));
    }
    SetConfigValue(key, value.IsScalar() ? value.Scalar() : "", origin, config);
  }
}

Config DefaultConfig() {
  Config config;
  ApplyConfigFile(ResourcePath("configs/default.yaml"), config);
  return config;
}

std::string ConfigValue(Config config, std::string_view key) {
  const std::vector<ConfigKey> keys = KeysOf(config);
  return ValueOf(keys.at(std::ranges::find(keys, key, &ConfigKey::name) - keys.begin()));
}

std::string ToYaml(const Config& config) {
  Config copy = config;
  YAML::Node root;
  for (const ConfigKey& key : KeysOf(copy)) {
    const size_t dot = key.name.find('.');
    root[key.name.substr(0, dot)][key.name.substr(dot + 1)] = ValueOf(key);
  }
  return YAML::Dump(root) + "\n";
}

std::vector<std::string> ConfigDifferences(const Config& config, const Config& expected) {
  Config first = config;
  Config second = expected;
  const std::vector<ConfigKey> keys = KeysOf(first);
  const std::vector<ConfigKey> expected_keys = KeysOf(second);
  std::vector<std::string> differences;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (ValueOf(keys[i]) == ValueOf(expected_keys[i])) continue;
    differences.push_back(
        fmt::format("{} is {}, not {}", keys[i].name, ValueOf(keys[i]), ValueOf(expected_keys[i])));
  }
  return differences;
}

}  // namespace sce
