// Orders candidates before the GPU sees them: the analytic prior, times a correction that ridge
// regression learns in log time. What it returns is an estimate, and never stored as a time.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "roofline/ceilings.h"
#include "roofline/features.h"
#include "roofline/profile.h"

namespace sce {

// Estimates this close are ranked partly by chance. Otherwise the changes that the model cannot see
// at all would always come before those that it thinks a little worse.
inline constexpr double kModelDoubt = 0.15;

// One measured candidate, or one region of it.
struct CostSample {
  std::string problem;
  std::string device;
  Hardware hardware;
  CostProfile profile;
  double latency_ms = 0;
  std::string region;  // Tells a problem's regions apart. Empty for the whole.
};

// Cheap to copy: fit one for a run, and give each problem's search a copy to Observe with.
// Const methods are thread-safe.
class CostModel {
 public:
  // With no samples it is the prior alone.
  explicit CostModel(std::span<const CostSample> history = {});

  // Positive and finite. More exact once the profile has the compiler's figures.
  double EstimateMs(const CostProfile& profile, const Hardware& hardware) const;

  // Learns from a measurement on the problem that this copy serves.
  void Observe(const CostProfile& profile, const Hardware& hardware, double latency_ms);

  // One that has learnt from `regions` in place of what this has observed. It ranks the genes of a
  // region, and leaves open how far all of them are off together.
  CostModel RefinedBy(std::span<const CostSample> regions) const;

 private:
  struct Observation {
    Features features;
    double residual;  // In log time, of the model that the history gave.
  };

  std::shared_ptr<const Features> history_weights_;
  std::vector<Observation> observations_;
  std::vector<std::vector<double>> products_;  // Of each observation with itself and earlier ones.
  Features problem_weights_;
};

}  // namespace sce
