#include "workload/tuner.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "base/hash.h"
#include "workload/tunables.h"

namespace sce::workload {
namespace {

using Choices = std::vector<size_t>;
using Change = std::function<void(const std::vector<Tunable>&, Choices&)>;

// Applies `change` to the parent's choices, up to `tries` times.
std::optional<Tuned> FirstUntried(const Trial& parent, const std::set<std::string>& tried,
                                  int tries, const Change& change) {
  const std::vector<Tunable> tunables = FindTunables({parent.source}, parent.id);
  for (; tries > 0 && !tunables.empty(); --tries) {
    Choices choices;
    for (const Tunable& tunable : tunables) choices.push_back(tunable.chosen);
    change(tunables, choices);
    std::string source = WithChoices(parent.source, tunables, choices);
    if (tried.contains(Digest(source))) continue;
    std::vector<std::string> moved;
    for (size_t i = 0; i < tunables.size(); ++i) {
      if (choices[i] == tunables[i].chosen) continue;
      moved.push_back(tunables[i].name + "=" + tunables[i].values[choices[i]]);
    }
    return Tuned{std::move(source), fmt::format("{}", fmt::join(moved, " "))};
  }
  return std::nullopt;
}

}  // namespace

TunableValues ValuesOf(const Trial& trial) {
  TunableValues values;
  for (const Tunable& tunable : FindTunables({trial.source}, trial.id)) {
    values[tunable.name] = tunable.value();
  }
  return values;
}

TunableValues RecommendedValues(const std::deque<Trial>& history) {
  struct Ranks {
    double sum = 0;
    int count = 0;
  };
  std::map<std::string, std::map<std::string, Ranks>> tally;
  for (const Trial& trial : history) {
    const auto rank = std::ranges::count_if(
        history, [&](const Trial& other) { return other.assessed.score > trial.assessed.score; });
    for (const auto& [name, value] : ValuesOf(trial)) {
      tally[name][value].sum += static_cast<double>(rank);
      ++tally[name][value].count;
    }
  }
  TunableValues best;
  for (const auto& [name, values] : tally) {
    best[name] = std::ranges::min_element(values, {}, [](const auto& entry) {
                   return entry.second.sum / entry.second.count;
                 })->first;
  }
  return best;
}

std::optional<Tuned> Tune(const Trial& parent, bool exploring, const std::set<std::string>& tried,
                          Random& random) {
  constexpr int kTries = 64;
  const Change step = [&](const std::vector<Tunable>& tunables, Choices& choices) {
    const size_t i = random.Below(tunables.size());
    const size_t next = random.Chance(0.5) ? choices[i] + 1 : choices[i] - 1;
    if (next < tunables[i].values.size()) choices[i] = next;
  };
  const auto redraw = [&](double chance) {
    return [&random, chance](const std::vector<Tunable>& tunables, Choices& choices) {
      for (size_t i = 0; i < tunables.size(); ++i) {
        if (random.Chance(chance)) choices[i] = random.Below(tunables[i].values.size());
      }
    };
  };
  std::optional<Tuned> child = FirstUntried(parent, tried, exploring ? 0 : kTries, step);
  if (!child) child = FirstUntried(parent, tried, kTries, redraw(0.5));
  return child ? child : FirstUntried(parent, tried, 16 * kTries, redraw(1));
}

std::optional<Tuned> TakeValues(const Trial& parent, const TunableValues& values, double chance,
                                const std::set<std::string>& tried, Random& random) {
  constexpr int kTries = 8;
  return FirstUntried(parent, tried, kTries,
                      [&](const std::vector<Tunable>& tunables, Choices& choices) {
                        for (size_t i = 0; i < tunables.size(); ++i) {
                          const auto offered = values.find(tunables[i].name);
                          if (offered == values.end() || !random.Chance(chance)) continue;
                          const auto place = std::ranges::find(tunables[i].values, offered->second);
                          if (place != tunables[i].values.end())
                            choices[i] = place - tunables[i].values.begin();
                        }
                      });
}

}  // namespace sce::workload
