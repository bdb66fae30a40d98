// The settings of the language models. configs/default.yaml has their defaults, and docs/llm.md
// their meaning. "none" stands for a text that is not set, and zero for no limit.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace sce::llm {

inline constexpr std::string_view kNone = "none";

struct Options {
  // Pools of models: the first for every agent that has none of its own.
  std::string model;
  std::string manager;
  std::string translator;
  std::string revisor;
  std::string url;
  std::string prices;

  bool only = false;
  std::string crossover;  // strategy or code.
  std::string language;   // cuda or triton.
  int children = 0;       // In each generation.
  int repair_tries = 0;
  std::string prompts;
  std::string notes;
  bool share_history = false;  // Whether prompts show other projects' records whole.

  int concurrency = 0;
  double timeout_s = 0;
  int retries = 0;
  int reply_tokens = 0;
  uint64_t max_tokens = 0;
  uint64_t max_tokens_per_problem = 0;
  double max_dollars = 0;
  double max_dollars_per_problem = 0;

  bool enabled() const { return !model.empty() && model != kNone; }
};

}  // namespace sce::llm
