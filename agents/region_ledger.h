// What has been tried on each region, and what has been fastest. The judge times regions apart, so
// every candidate is an experiment on all of its regions, and counts for their twins in any cut.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "agents/population.h"
#include "agents/translator.h"
#include "rag/proto/history.pb.h"

namespace sce {

struct Assembly {
  ProgramGenes genes;
  std::vector<std::string> donors;
  double predicted_ms = 0;  // Infinite if a region has never been timed.
};

// For one thread at a time. What it is given must outlive it, and stay as it is.
class RegionLedger {
 public:
  RegionLedger(const Task& task, Translator& translator, const Population& population,
               const Candidate& leader);

  // The fastest genes for each region under these techniques of the whole program. A new
  // contraction takes the leader's genes for it, and any other new region its first seed.
  Assembly Under(const Genes& partition) const;

  // The fastest under any partition that has been tried, if it should beat the leader by `margin`.
  std::optional<Assembly> Improvement(double margin) const;

  // Whether a sound candidate has had these genes for the region with this key.
  bool HasWorked(uint64_t key, const RegionGenes& genes) const {
    return tried_.contains({key, genes});
  }

  // For the history: each region's fastest genes, the slowest regions first.
  std::vector<pb::RegionResult> Results() const;

 private:
  struct Entry {
    RegionGenes genes;
    double time_ms;
    std::string donor;
    const Cut* cut;
    size_t region;
  };

  void Enter(const Candidate& candidate);

  const Task& task_;
  Translator& translator_;
  const Candidate& leader_;
  std::map<uint64_t, Entry> fastest_;
  std::set<std::pair<uint64_t, RegionGenes>> tried_;
  std::vector<Genes> partitions_;
};

}  // namespace sce
