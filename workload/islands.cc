#include "workload/islands.h"

#include <algorithm>

#include "base/hash.h"

namespace sce::workload {
namespace {

void Admit(const Trial* trial, Ranking& ranking, int capacity) {
  if (std::ranges::count(ranking, trial) != 0) return;
  ranking.insert(std::ranges::upper_bound(ranking, trial->score(), std::greater<>(), &Trial::score),
                 trial);
  if (std::ssize(ranking) > capacity) ranking.pop_back();
}

}  // namespace

Islands::Islands(const Settings& settings, const Trial& seed)
    : settings_(settings),
      history_{seed},
      digests_{Digest(seed.source)},
      islands_(settings.islands, Ranking{&history_.front()}),
      archive_{&history_.front()} {}

void Islands::Add(const Trial& trial) {
  history_.push_back(trial);
  digests_.insert(Digest(trial.source));
  if (!trial.passed()) return;
  Admit(&history_.back(), islands_.at(trial.island - 1), settings_.population);
  Admit(&history_.back(), archive_, settings_.archive);
}

void Islands::Migrate() {
  if (islands_.size() < 2) return;
  const std::vector<Ranking> before = islands_;
  for (size_t from = 0; from < before.size(); ++from) {
    for (int i = 0; i < std::min<int>(settings_.migrants, before[from].size()); ++i) {
      Admit(before[from][i], islands_[(from + 1) % before.size()], settings_.population);
    }
  }
  ++migrations_;
}

const Trial& Islands::DrawParent(int island, bool exploring, Random& random) const {
  const Ranking& own = members(island);
  size_t place = own.size();
  for (int draws = exploring ? 1 : 3; draws > 0; --draws) {
    place = std::min(place, random.Below(own.size()));
  }
  return *own[place];
}

const Trial* Islands::DrawMate(int island, const Trial& parent, Random& random) const {
  for (Ranking others : {members(island), archive_}) {
    std::erase(others, &parent);
    if (!others.empty()) return others[random.Below(others.size())];
  }
  return nullptr;
}

}  // namespace sce::workload
