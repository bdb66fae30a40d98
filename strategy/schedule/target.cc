#include "strategy/schedule/target.h"

#include <set>

#include "base/error.h"
#include "base/suggest.h"
#include "base/text.h"

namespace sce {
namespace {

// An architecture's name stands for the first card that has it.
std::vector<Target> KnownCards() {
  constexpr int64_t kKiB = 1024;
  constexpr int64_t kMiB = 1024 * kKiB;
  return {
      {"h100", 90, 132, 2048, 227 * kKiB, 228 * kKiB, 50 * kMiB},
      {"h200", 90, 132, 2048, 227 * kKiB, 228 * kKiB, 60 * kMiB},
      {"a100", 80, 108, 2048, 163 * kKiB, 164 * kKiB, 40 * kMiB},
      {"t4", 75, 40, 1024, 64 * kKiB, 64 * kKiB, 4 * kMiB},
      {"a10", 86, 72, 1536, 99 * kKiB, 100 * kKiB, 6 * kMiB},
      {"l4", 89, 58, 1536, 99 * kKiB, 100 * kKiB, 48 * kMiB},
      {"rtx4090", 89, 128, 1536, 99 * kKiB, 100 * kKiB, 72 * kMiB},
      {"b200", 100, 148, 2048, 227 * kKiB, 228 * kKiB, 126 * kMiB},
      {"b300", 103, 148, 2048, 227 * kKiB, 228 * kKiB, 126 * kMiB},
      {"rtx5090", 120, 170, 1536, 99 * kKiB, 100 * kKiB, 96 * kMiB},
  };
}

}  // namespace

Target FindTarget(std::string_view name) {
  std::string wanted = ToLower(Trim(name));
  if (wanted.starts_with("sm_") && wanted.ends_with('a')) wanted.pop_back();
  for (Target card : KnownCards()) {
    if (wanted != card.name && wanted != "sm_" + std::to_string(card.sm)) continue;
    card.name = wanted;
    return card;
  }
  throw InputError(UnknownNameMessage("target", name, TargetNames()));
}

std::vector<std::string> TargetNames() {
  std::vector<std::string> names;
  std::set<int> architectures;
  for (const Target& card : KnownCards()) {
    names.push_back(card.name);
    architectures.insert(card.sm);
  }
  for (const int sm : architectures) names.push_back("sm_" + std::to_string(sm));
  return names;
}

}  // namespace sce
