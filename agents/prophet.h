// The Roofline Prophet places a kernel under the device's ceilings, and tells the other agents
// what is worth trying.
#pragma once

#include <map>
#include <span>

#include "agents/population.h"
#include "agents/region_ledger.h"
#include "agents/search_options.h"
#include "agents/task.h"
#include "agents/translator.h"
#include "roofline/assessment.h"
#include "strategy/schedule/mutation.h"

namespace sce {

// What is known without a profiler of a kernel that takes `time_ms`. `candidate` may be null.
Observation Observe(const Task& task, double time_ms, const Candidate* candidate);

// Turns guidance towards the assessment's urgent actions.
void Steer(const Assessment& assessment, pb::Guidance& guidance);

struct RegionAdvice {
  double stake_ms = 0;  // What there is to gain: its time above its floor.
  BoundWeights weights;
  std::string text;
};

// Switched off, it gives no guidance and never ends a search. For one thread at a time. What it is
// given must outlive it.
class Prophet {
 public:
  Prophet(const Task& task, const SearchOptions& options, Translator& translator)
      : task_(task), options_(options), translator_(translator) {}

  // `leader` is null before there is a kernel.
  pb::Guidance Advise(const Candidate* leader) const;

  // For each region of a native plan that take these times. Switched off, all of a time is at
  // stake.
  std::vector<RegionAdvice> Diagnose(const Draft& draft, std::span<const double> region_ms);

  // Whether `cut` could beat the leader's, if each region that has never been timed ran at its
  // floor.
  bool MayBeat(const Cut& cut, const Cut& leaders, const RegionLedger& ledger);

  // Whether `leader` is so near the floor that more search cannot pay. One that is well below
  // it has shown that the floor is no limit here, as when it skips work that the count includes.
  bool AtRoofline(const Candidate* leader) const;
  // Whether little is left to gain, and the latest generation has gained nothing.
  bool HasStalled(const Population& population) const;

 private:
  const std::optional<Work>& WorkOf(const Cut& cut, size_t region);

  const Task& task_;
  const SearchOptions options_;
  Translator& translator_;
  std::map<uint64_t, std::optional<Work>> work_;  // By the region's key.
};

}  // namespace sce
