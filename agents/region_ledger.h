// What has been tried on each region, and what has been fastest. The judge times regions apart, so
// every candidate is an experiment on all of its regions, and counts for their twins in any cut.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "agents/population.h"
#include "agents/translator.h"
#include "rag/proto/history.pb.h"
#include "roofline/cost_model.h"

namespace sce {

struct Assembly {
  ProgramGenes genes;
  std::vector<std::string> donors;
  double predicted_ms = 0;  // Infinite if a region has never been timed.
};

// For one thread at a time. What it is given must outlive it, and stay as it is.
class RegionLedger {
 public:
  struct Entry {
    RegionGenes genes;
    std::string donor;
    const RegionProfile* profile;
    const Cut* cut;
    size_t region;
    double measured_ms = 0;  // The median, since the least would favour what was tried most often.
    double time_ms = 0;      // The same, with `wide_ms` in place of its own draws' wide kernels.
    double wide_ms = 0;
  };

  RegionLedger(const Task& task, Translator& translator, const Population& population,
               const Candidate& leader);

  // The fastest genes for each region under these techniques of the whole program. A new
  // contraction takes the leader's genes for it, and any other new region its first seed.
  Assembly Under(const Genes& partition) const;

  // The fastest under any partition that has been tried, if it should beat the leader by `margin`.
  std::optional<Assembly> Improvement(double margin) const;

  // All that has been timed on the region with this key, the fastest first.
  std::span<const Entry> Of(uint64_t key) const;
  // Whether a sound candidate has had these genes for that region, and whether any has.
  bool HasWorked(uint64_t key, const RegionGenes& genes) const {
    return worked_.contains({key, genes});
  }
  bool WasTried(uint64_t key, const RegionGenes& genes) const {
    return tried_.contains({key, genes});
  }

  // As Candidate::luck_ms.
  double LuckMs(const Candidate& candidate) const;

  // For the cost model: every entry with native kernels.
  std::vector<CostSample> Samples() const;
  // For the history: each region's fastest genes, the slowest regions first.
  std::vector<pb::RegionResult> Results() const;

 private:
  void Enter(std::span<const Candidate* const> candidates);

  const Task& task_;
  Translator& translator_;
  const Candidate& leader_;
  std::map<uint64_t, std::vector<Entry>> entries_;
  std::set<std::pair<uint64_t, RegionGenes>> worked_;
  std::set<std::pair<uint64_t, RegionGenes>> tried_;
  std::vector<Genes> partitions_;
};

}  // namespace sce
