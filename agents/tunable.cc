#include "agents/tunable.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "base/hash.h"

namespace sce {
namespace {

using TunableChoices = std::vector<size_t>;
using TunableChange = std::function<void(const std::vector<Tunable>&, TunableChoices&)>;

// Applies `change` to the parent's choices, up to `tries` times.
std::optional<Tuned> FirstUntried(const TunableSource& parent, const std::set<std::string>& tried,
                                  int tries, const TunableChange& change) {
  const std::vector<Tunable>& tunables = parent.tunables;
  for (; tries > 0 && !tunables.empty(); --tries) {
    TunableChoices choices = parent.Choices();
    change(tunables, choices);
    std::string source = parent.With(choices);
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

TunableValues TunableSource::Values() const {
  TunableValues values;
  for (const Tunable& tunable : tunables) values[tunable.name] = tunable.value();
  return values;
}

std::vector<size_t> TunableSource::Choices() const {
  std::vector<size_t> choices(tunables.size());
  std::ranges::transform(tunables, choices.begin(), &Tunable::chosen);
  return choices;
}

std::string TunableSource::With(const std::vector<size_t>& choices) const {
  std::map<size_t, size_t, std::greater<>> last_first;
  for (size_t i = 0; i < tunables.size(); ++i) {
    for (const size_t offset : tunables[i].offsets) last_first[offset] = i;
  }
  std::string changed = text;
  for (const auto& [offset, i] : last_first) {
    changed.replace(offset, tunables[i].value().size(), tunables[i].values[choices[i]]);
  }
  return changed;
}

std::optional<Tuned> Tune(const TunableSource& parent, bool exploring,
                          const std::set<std::string>& tried, Random& random) {
  constexpr int kTries = 64;
  const TunableChange step = [&](const std::vector<Tunable>& tunables, TunableChoices& choices) {
    const size_t i = random.Below(tunables.size());
    const size_t next = random.Chance(0.5) ? choices[i] + 1 : choices[i] - 1;
    if (next < tunables[i].values.size()) choices[i] = next;
  };
  const auto redraw = [&](double chance) {
    return [&random, chance](const std::vector<Tunable>& tunables, TunableChoices& choices) {
      for (size_t i = 0; i < tunables.size(); ++i) {
        if (random.Chance(chance)) choices[i] = random.Below(tunables[i].values.size());
      }
    };
  };
  std::optional<Tuned> child = FirstUntried(parent, tried, exploring ? 0 : kTries, step);
  if (!child) child = FirstUntried(parent, tried, kTries, redraw(0.5));
  return child ? child : FirstUntried(parent, tried, 16 * kTries, redraw(1));
}

std::optional<Tuned> TakeValues(const TunableSource& parent, const TunableValues& values,
                                double chance, const std::set<std::string>& tried, Random& random) {
  constexpr int kTries = 8;
  return FirstUntried(parent, tried, kTries,
                      [&](const std::vector<Tunable>& tunables, TunableChoices& choices) {
                        for (size_t i = 0; i < tunables.size(); ++i) {
                          const auto offered = values.find(tunables[i].name);
                          if (offered == values.end() || !random.Chance(chance)) continue;
                          const auto place = std::ranges::find(tunables[i].values, offered->second);
                          if (place != tunables[i].values.end())
                            choices[i] = place - tunables[i].values.begin();
                        }
                      });
}

}  // namespace sce
