// Makes children with no language model, by choosing other values for a program's tunables. Pure
// functions.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "workload/islands.h"

namespace sce::workload {

// A tunable's name and value.
using TunableValues = std::map<std::string, std::string>;

TunableValues ValuesOf(const Trial& trial);

// For each tunable, the value whose programs have the best mean rank. A failure ranks last.
TunableValues RecommendedValues(const std::deque<Trial>& history);

struct Tuned {
  std::string source;
  std::string change;  // Such as "kThreads=256".
};

// These give nothing where they find no program whose digest is not in `tried`.

// Draws half of the values anew when exploring. Else it moves one to a neighbour, and more only if
// those have all been tried.
std::optional<Tuned> Tune(const Trial& parent, bool exploring, const std::set<std::string>& tried,
                          Random& random);
// Takes each of `values` with this chance.
std::optional<Tuned> TakeValues(const Trial& parent, const TunableValues& values, double chance,
                                const std::set<std::string>& tried, Random& random);

}  // namespace sce::workload
