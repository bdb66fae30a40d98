// The settings of a run: configs/default.yaml, then the user's file, then flags.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "agents/llm/options.h"
#include "agents/search_options.h"
#include "executor/slurm_options.h"

namespace sce {

struct Config {
  SearchOptions search;
  llm::Options llm;
  SlurmOptions slurm;

  std::string precision;
  bool baselines = false;
  bool inject_faults = false;
  bool profile = false;

  std::string executor;
  std::string device;
  std::string target;
  bool wgmma = true;
  std::string history;
  std::string project;
  int jobs = 0;
  int concurrent_problems = 0;
  double time_limit_s = 0;
};

Config DefaultConfig();

// Sets what the YAML file gives and keeps the rest. Throws InputError, naming the file and line.
void ApplyConfigFile(const std::filesystem::path& file, Config& config);

// Sets one key, such as "search.epochs". Throws InputError, beginning with `origin`.
void SetConfigValue(std::string_view key, std::string_view value, std::string_view origin,
                    Config& config);

// The value of a key that exists, as SetConfigValue takes it.
std::string ConfigValue(Config config, std::string_view key);

// Every key, in the form that ApplyConfigFile reads.
std::string ToYaml(const Config& config);

// The keys whose values differ, each as "search.epochs is 3, not 2".
std::vector<std::string> ConfigDifferences(const Config& config, const Config& expected);

}  // namespace sce
