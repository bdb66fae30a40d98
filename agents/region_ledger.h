// What has been fastest for each region. The judge times regions apart, so every candidate is an
// experiment on all of its regions, and counts for their twins in any cut.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agents/population.h"
#include "agents/translator.h"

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

 private:
  struct Entry {
    Genes genes;
    double time_ms;
    std::string donor;
  };

  void Enter(const Candidate& candidate);

  const Task& task_;
  Translator& translator_;
  const Candidate& leader_;
  std::map<uint64_t, Entry> fastest_;
  std::vector<Genes> partitions_;
};

}  // namespace sce
