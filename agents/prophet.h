// The Roofline Prophet places a kernel under the device's ceilings, and tells the other agents
// what is worth trying. Pure functions.
#pragma once

#include "agents/population.h"
#include "agents/search_options.h"
#include "agents/task.h"
#include "roofline/assessment.h"

namespace sce {

// What is known without a profiler of a kernel that takes `time_ms`. `candidate` may be null.
Observation Observe(const Task& task, double time_ms, const Candidate* candidate);

// Turns guidance towards the assessment's urgent actions.
void Steer(const Assessment& assessment, pb::Guidance& guidance);

// Switched off, it gives no guidance and never ends a search. `task` must outlive it.
class Prophet {
 public:
  Prophet(const Task& task, const SearchOptions& options) : task_(task), options_(options) {}

  // `leader` is null before there is a kernel.
  pb::Guidance Advise(const Candidate* leader) const;

  // Whether `leader` is so near the floor that more search cannot pay. One that is well below
  // it has shown that the floor is no limit here, as when it skips work that the count includes.
  bool AtRoofline(const Candidate* leader) const;
  // Whether little is left to gain, and the latest generation has gained nothing.
  bool HasStalled(const Population& population) const;

 private:
  const Task& task_;
  const SearchOptions options_;
};

}  // namespace sce
