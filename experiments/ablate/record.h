// ablation.json: what was asked, and the trace of each finished search. docs/formats.md has its
// fields.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "experiments/ablate/trial.h"

namespace sce::ablate {

inline constexpr const char* kRecordFile = "ablation.json";

struct TrialKey {
  int problem = 0;
  std::string arm;
  uint64_t seed = 0;

  auto operator<=>(const TrialKey&) const = default;
};

struct Subject {
  int id = 0;
  std::string name;
  std::string family;
  int hidden_records = 0;  // Of the history, as HeldOut counts them.
};

struct Record {
  std::vector<std::string> command;
  std::string device;  // Empty until it has been opened.
  bool measured = false;
  std::string llm;  // Empty for the native agents alone.
  bool starter_history = true;
  std::vector<std::string> arms;
  std::vector<uint64_t> seeds;
  std::vector<int> checkpoints;
  int long_evaluations = 0;  // The budget of each problem's kLongSearch; zero for none.
  int generations_per_epoch = 0;
  double wall_s = 0;
  std::vector<Subject> problems;
  std::map<TrialKey, Trace> searches;

  // The long ones, and then seed by seed, so that an ablation that is cut short has whole seeds.
  std::vector<TrialKey> Unfinished() const;
};

// Throws InputError.
Record ReadRecord(const std::filesystem::path& file);
// Replaces the file atomically. Throws EnvironmentError.
void WriteRecord(const Record& record, const std::filesystem::path& file);

}  // namespace sce::ablate
