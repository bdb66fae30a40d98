// Breeds a program whose regions are timed apart. Each region has its own line of genes to try, and
// one child tries the next of many lines at once.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "agents/idea.h"
#include "agents/prophet.h"
#include "agents/region_ledger.h"
#include "rag/retriever.h"
#include "roofline/cost_model.h"
#include "strategy/schedule/random.h"

namespace sce {

// For one thread at a time. What it is given must outlive it.
class RegionBreeder {
 public:
  // `retriever` may be null.
  RegionBreeder(const Task& task, const SearchOptions& options, Translator& translator,
                Prophet& prophet, const CostModel& model, const Retriever* retriever);

  static bool CanBreed(const Candidate& parent) {
    return !parent.written && !parent.screening.region_ms().empty();
  }

  // What the history's nearest regions have won with, as far as it suits this one.
  const std::vector<RecalledGenes>& Recalled(const Cut& cut, size_t region);

  // Comes before a generation's children. `ledger` and `guidance` must last until the next.
  void BeginGeneration(const RegionLedger& ledger, const pb::Guidance& guidance);

  // With crossover it starts from each region's fastest genes, and takes only its cut from
  // `parent`. Empty if the regions that it drew have nothing left to try.
  std::optional<Idea> Child(const Candidate& parent, Random& random);

 private:
  // Empty if `genes` are refused or have been tried.
  std::optional<RegionProfile> NewTrial(const Cut& cut, size_t region, const Genes& genes) const;
  std::deque<RegionProfile> TrialsFor(const Cut& cut, size_t region, const Genes& own,
                                      const BoundWeights& weights, Random& random);
  void PutRemediesFirst(const Cut& cut, size_t region, const Genes& own,
                        std::deque<RegionProfile>& trials) const;
  void Rank(std::deque<RegionProfile>& trials, Random& random) const;
  const std::vector<Genes>& Seeds(const Cut& cut, size_t region);

  const Task& task_;
  const SearchOptions options_;
  Translator& translator_;
  Prophet& prophet_;
  const CostModel& model_;
  const Retriever* const retriever_;
  // By the region's key.
  std::map<uint64_t, std::vector<Genes>> seeds_;
  std::map<uint64_t, std::vector<RecalledGenes>> recalled_;

  // Of the generation at hand.
  const RegionLedger* ledger_ = nullptr;
  const pb::Guidance* guidance_ = nullptr;
  CostModel refined_;
  std::map<std::pair<uint64_t, Genes>, std::deque<RegionProfile>> waiting_;
};

// One region by its stake, and each other with a chance of `breadth` times its stake over the
// greatest. Twins count as their first.
std::vector<size_t> RegionsToChange(const std::vector<double>& stakes_ms, const Cut& cut,
                                    double breadth, Random& random);
// Zero for a region that a model wrote, or that the guidance leaves nothing of. Empty if all are.
std::vector<double> OpenStakes(std::span<const RegionAdvice> advice, const ProgramGenes& genes,
                               const Cut& cut, const pb::Guidance& guidance);

}  // namespace sce
