#include "experiments/ablate/arms.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/error.h"
#include "base/suggest.h"
#include "base/text.h"

namespace sce::ablate {

std::span<const Arm> Arms() {
  static constexpr std::array kArms = {
      Arm{kFullArm, "Full search", [](Config&) {}},
      Arm{"no_roofline", "No roofline", [](Config& config) { config.search.roofline = false; }},
      Arm{"no_rag", "No RAG", [](Config& config) { config.search.rag = false; }},
      Arm{"no_crossover", "No crossover",
          [](Config& config) {
            config.search.crossover_rate = 0;
            config.llm.crossover = "code";
          }},
      Arm{kRandomArm, "Random search",
          [](Config& config) {
            config.search.rag = false;
            config.llm.model = llm::kNone;
          }},
  };
  return kArms;
}

const Arm& FindArm(std::string_view name) {
  std::vector<std::string> valid;
  for (const Arm& arm : Arms()) {
    if (arm.name == name) return arm;
    valid.emplace_back(arm.name);
  }
  throw InputError(UnknownNameMessage("arm", name, valid));
}

std::vector<std::string> ParseArms(std::string_view list) {
  std::set<std::string_view> chosen = {kFullArm};
  for (const std::string_view name : Split(list, ',')) chosen.insert(FindArm(Trim(name)).name);
  std::vector<std::string> names;
  for (const Arm& arm : Arms()) {
    if (chosen.contains(arm.name)) names.emplace_back(arm.name);
  }
  return names;
}

std::vector<int> Checkpoints(const Config& config) {
  const SearchOptions& search = config.search;
  const int written = config.llm.enabled() ? config.llm.children : 0;
  const bool native = !config.llm.only;
  std::vector<int> checkpoints = {written + (native ? search.seeds : 0)};
  for (int generation = 0; generation < search.epochs * search.generations; ++generation) {
    checkpoints.push_back(checkpoints.back() + written + (native ? search.population : 0));
  }
  return checkpoints;
}

}  // namespace sce::ablate
