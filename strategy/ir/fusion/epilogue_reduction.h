// Moves a reduction, a pool or a norm's statistics into the product or convolution before it, as a
// store with a combiner. What is left of the reduction is a map that reads that store's buffer.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "strategy/ir/fusion/materialize.h"

namespace sce::lowering {

struct EpilogueReduction {
  Store store;                      // For the host.
  int source = -1;                  // The stage that it reduces.
  Stage buffer;                     // The one that it writes.
  std::map<int, MapRegion> finish;  // For each stage that it stands for.
  PartitionOptions::Switch option;  // The one that allows it.
  // If not zero, the guest's buffer gets its sum over this many terms: the mean. That is exact for
  // a constant row, where a norm would magnify the rounding of a float32 sum.
  int64_t mean_terms = 0;
};

// Makes the stages after `guest` read it as the mean of that many `terms`, where they read their
// sum.
void ReadAsMean(Pipeline& pipeline, int guest, int64_t terms);

// The stages must have been inlined, and `pipeline` must outlive this.
class EpiloguePlanner {
 public:
  EpiloguePlanner(const Pipeline& pipeline, const std::vector<Placement>& placements);

  // How `host` can do the work of stage `guest`, if it can. The buffer is to be the next stage.
  std::optional<EpilogueReduction> Plan(const Region& host, int guest) const;
  // The convolution `host` with the pool of stage `guest`, if nothing else needs its results.
  std::optional<ConvRegion> PlanPool(const Region& host, int guest, const Region& pool) const;
  // Whether `host`, which takes the statistics of `plan`, had better compute its results again for
  // their one other reader. If so, that counts as their only reader from now on.
  bool PlanRecomputation(const Region& host, const EpilogueReduction& plan);

 private:
  // Whether it is an output, or PyTorch reads it.
  bool IsReadOutside(int stage) const;
  // The plain stores of `conv` that something besides its own epilogue reads.
  std::vector<Store> ResultsOf(const ConvRegion& conv) const;

  const Pipeline& pipeline_;
  std::vector<std::vector<int>> readers_;  // For each stage, the stored ones that load it.
};

}  // namespace sce::lowering
