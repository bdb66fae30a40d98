// A workload's settings: its workload.yaml, then flags. docs/workloads.md describes them.
#pragma once

#include <string>
#include <vector>

#include "workload/setting_table.h"

namespace sce::workload {

struct Phase {
  // The weights of the ways to make a child.
  double diff;
  double rewrite;
  double crossover;
  double tune;
  std::vector<double> temperatures;
};

struct Settings {
  int format = 1;
  std::string program;
  int ranks = 1;
  std::vector<std::string> arguments;
  std::vector<std::string> environment;
  std::string notes = "notes.md";

  std::vector<std::string> build_flags;
  std::vector<std::string> include;

  std::string time_pattern =
      R"(^[ \t]*(?:\[?[Rr]ank\s*(?P<rank>\d+)\]?:?\s*)?Time:\s*(?P<ms>\S+?)\s*ms\b)";
  std::string pass_pattern = "Verification: PASS";
  std::string fail_pattern = "Verification: FAIL";
  std::vector<double> rank_weights;
  int runs = 3;
  double run_timeout_s = 120;

  std::string evaluator = "evaluate.py";
  std::vector<std::string> python = {"python3"};
  double evaluator_timeout_s = 1800;
  int jobs = 1;

  int generations = 10;
  int seed = 0;
  double time_limit_s = 0;
  int islands = 2;
  int children = 1;
  int population = 8;
  int archive = 12;
  int migration_interval = 4;
  int migrants = 1;
  int recommendation_interval = 4;
  double explore_fraction = 0.4;
  Phase explore = {1, 5, 2, 2, {0.6, 0.9}};
  Phase exploit = {5, 1, 1, 3, {0.1, 0.4}};
};

// It points into `settings`.
std::vector<Setting> SettingsOf(Settings& settings);

}  // namespace sce::workload
