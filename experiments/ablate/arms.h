// The variants of the search that an ablation compares, and the budget that each gets.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "run/config.h"

namespace sce::ablate {

inline constexpr std::string_view kFullArm = "full";
inline constexpr std::string_view kRandomArm = "random";
// No arm: the full search with a far larger budget, which only finds the best known kernel.
inline constexpr std::string_view kLongSearch = "long";

struct Arm {
  std::string_view name;  // Results store it.
  std::string_view label;
  void (*change)(Config& config);
};

std::span<const Arm> Arms();
// Throws InputError.
const Arm& FindArm(std::string_view name);
// The names in "no_rag,random", and `full` in any case, in the order of Arms(). Throws InputError.
std::vector<std::string> ParseArms(std::string_view list);

// How many evaluations an arm has made at the end of each generation, from the first population on.
// The last is its budget.
std::vector<int> Checkpoints(const Config& config);

}  // namespace sce::ablate
