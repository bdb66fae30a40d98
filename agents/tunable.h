// The genes of a program that is not sce's own: constants in its text, each with the values that it
// may take. Pure functions.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "strategy/schedule/random.h"

namespace sce {

struct Tunable {
  std::string name;
  std::vector<std::string> values;  // Neighbours stand side by side.
  size_t chosen = 0;                // The text's own.
  std::vector<size_t> offsets;      // Where the text has that.

  const std::string& value() const { return values[chosen]; }
};

// By a tunable's name.
using TunableValues = std::map<std::string, std::string>;

struct TunableSource {
  std::string text;
  std::vector<Tunable> tunables;

  TunableValues Values() const;
  std::vector<size_t> Choices() const;
  // The text with `choices[i]` chosen for `tunables[i]`.
  std::string With(const std::vector<size_t>& choices) const;
};

struct Tuned {
  std::string source;
  std::string change;  // Such as "kThreads=256".
};

// These give nothing where they find no text whose digest is not in `tried`.

// Draws half of the values anew when exploring. Else it moves one to a neighbour, and more only if
// those have all been tried.
std::optional<Tuned> Tune(const TunableSource& parent, bool exploring,
                          const std::set<std::string>& tried, Random& random);
// Takes each of `values` with this chance.
std::optional<Tuned> TakeValues(const TunableSource& parent, const TunableValues& values,
                                double chance, const std::set<std::string>& tried, Random& random);

}  // namespace sce
