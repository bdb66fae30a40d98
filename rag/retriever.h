// Finds what worked on similar problems, through FAISS indexes that are built from the store.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "rag/embedding.h"
#include "rag/history.h"
#include "strategy/schedule/program_plan.h"

namespace sce {

struct RetrievedSeed {
  // A neighbour's whole strategy if its regions are of the same kinds, or else put together region
  // by region, leaving out kinds with no neighbour. The resolver fits it to the shapes.
  pb::Strategy strategy;
  double similarity = 0;  // From 0 to 1, for the region with the most work.
  pb::Record record;      // The win which that region's techniques come from.
};

struct RecalledGenes {
  RegionGenes genes;
  bool of_same_layer = false;
};

struct KernelMatch {
  double similarity = 0;  // From 0 to 1.
  pb::Record record;      // The problem's best win.
};

// Sees the history as it was when this was made, narrowed by `view`. Make one for a run, and share
// it: it is thread-safe. `history` must outlive it.
class Retriever {
 public:
  explicit Retriever(const History& history, HistoryView view = {});
  ~Retriever();

  // Up to `count` different strategies, the most promising first, and the same ones every time.
  // Wins measured on the target's architecture are preferred. `exclude_itself` leaves out the
  // records of `problem`.
  std::vector<RetrievedSeed> Seeds(const pb::ProblemShape& problem, const Target& target, int count,
                                   bool exclude_itself = false) const;

  // Up to `count` different choices for one region, from the measured regions of any program that
  // are most like it. A kernel that a model wrote comes only for the region with its `key`, and
  // only from the records of `project`.
  std::vector<RecalledGenes> ForRegion(const pb::RegionShape& region, uint64_t key,
                                       const std::string& precision, const std::string& project,
                                       const Target& target, int count) const;

  // The problems that compute most nearly what a kernel does, the nearest first. One family
  // gets a third of the places or two, whichever is more, since the traits may be misread.
  std::vector<KernelMatch> Nearest(const Traits& traits, int count) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sce
