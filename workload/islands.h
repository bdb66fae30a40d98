// The population of a workload: islands that breed apart, and an archive of the best of all.
#pragma once

#include <deque>
#include <set>
#include <string>
#include <vector>

#include "strategy/schedule/random.h"
#include "workload/settings.h"
#include "workload/trial.h"

namespace sce::workload {

// Trials that passed, the best first. Of equal scores the earlier is better.
using Ranking = std::vector<const Trial*>;

// Const methods are thread-safe. Pointers to its trials last as long as it does. Islands count
// from 1.
class Islands {
 public:
  // Each starts with the seed, which has passed.
  Islands(const Settings& settings, const Trial& seed);

  // One that passed joins its island and the archive, if it is good enough.
  void Add(const Trial& trial);
  // Each island's best are copied to the next, in a ring.
  void Migrate();

  // Any member when exploring; else the best of three.
  const Trial& DrawParent(int island, bool exploring, Random& random) const;
  // Another than `parent`, from its island or else from the archive; null if there is none.
  const Trial* DrawMate(int island, const Trial& parent, Random& random) const;

  const Ranking& members(int island) const { return islands_.at(island - 1); }
  const Ranking& archive() const { return archive_; }
  const std::deque<Trial>& history() const { return history_; }      // The seed first.
  const std::set<std::string>& digests() const { return digests_; }  // Of every source tried.
  int migrations() const { return migrations_; }

 private:
  const Settings settings_;
  std::deque<Trial> history_;
  std::set<std::string> digests_;
  std::vector<Ranking> islands_;
  Ranking archive_;
  int migrations_ = 0;
};

}  // namespace sce::workload
