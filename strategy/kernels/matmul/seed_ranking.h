// Picks a few starting points from many, by a rough count of cycles.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <map>
#include <vector>

#include "strategy/schedule/technique.h"

namespace sce::tensor {

// What one multiprocessor moves in a cycle while all are busy. They only order seeds.
constexpr double kDramBytesPerCycle = 13;
constexpr double kCopyBytesPerCycle = 48;
constexpr double kConvertBytesPerCycle = 24;
constexpr double kStoreBytesPerCycle = 32;
constexpr double kTensorFlopsPerCycle = 3500;

// Work that runs side by side: the longest part counts in full, and the others a little.
inline double Overlapped(std::initializer_list<double> cycles) {
  double total = 0;
  for (const double part : cycles) total += part;
  return 0.85 * std::max(cycles) + 0.15 * total;
}

// Keeps the cheapest seed of each design, so that the seeds really differ.
class SeedRanking {
 public:
  using Design = std::vector<int64_t>;

  void Offer(const Design& design, double cycles, const Genes& genes) {
    const auto [entry, fresh] = best_.try_emplace(design, cycles, genes);
    if (!fresh && cycles < entry->second.first) entry->second = {cycles, genes};
  }

  std::vector<Genes> Best(size_t count) const {
    std::vector<std::pair<double, Genes>> ranked;
    for (const auto& [design, entry] : best_) ranked.push_back(entry);
    std::ranges::sort(ranked);
    std::vector<Genes> seeds;
    for (size_t i = 0; i < std::min(count, ranked.size()); ++i) seeds.push_back(ranked[i].second);
    return seeds;
  }

 private:
  std::map<Design, std::pair<double, Genes>> best_;
};

}  // namespace sce::tensor
