#include "roofline/features.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "roofline/prior.h"

namespace sce {
namespace {

constexpr double kShortMs = 1e-3;

// Each lies within a few units of zero, since one ridge penalty serves all.
void AddLaunchFeatures(const std::string& kind, const LaunchProfile& launch,
                       const LaunchEstimate& estimate, double share, Features& features) {
  const auto add = [&](const char* name, double value) {
    if (value == 0) return;
    // Thrice, so that a skeleton with few samples borrows from its kind and from all.
    features[name] += share * value;
    features[fmt::format("{}/{}", kind, name)] += share * value;
    features[fmt::format("{}/{}/{}", kind, launch.skeleton, name)] += share * value;
  };
  const Occupancy& occupancy = estimate.occupancy;
  add("one", 1);
  add("dram", estimate.dram_ms / estimate.total_ms);
  add("l2", estimate.l2_ms / estimate.total_ms);
  add("issue", estimate.issue_ms / estimate.total_ms);
  add("tensor", estimate.tensor_ms / estimate.total_ms);
  add("waiting", estimate.waiting_ms / estimate.total_ms);
  // How far the prior is to be believed where it says that more than DRAM holds a launch up.
  const auto over_dram = [&](double time_ms) {
    return std::log1p(time_ms / (estimate.dram_ms + kShortMs));
  };
  add("l2_over_dram", over_dram(estimate.l2_ms));
  add("issue_over_dram", over_dram(estimate.issue_ms));
  add("tensor_over_dram", over_dram(estimate.tensor_ms));
  add("waiting_over_dram", over_dram(estimate.waiting_ms));
  add("total_over_dram", 2 * over_dram(estimate.total_ms));
  add("occupancy", occupancy.fraction);
  add("lone_block", 1.0 / std::max(occupancy.blocks_per_sm, 1));
  add("waves", std::log2(1 + occupancy.waves) / 8);
  if (occupancy.waves > 0) add("tail", 1 - occupancy.waves / std::ceil(occupancy.waves));
  add("spills", std::log2(1 + static_cast<double>(launch.spill_bytes) / 32) / 2);
}

void AddGeneFeatures(const RegionProfile& region, double share, Features& features) {
  for (const auto& [technique, parameters] : region.genes) {
    features[fmt::format("{}:{}", region.kind, technique)] += share;
    for (const auto& [parameter, value] : parameters) {
      const std::string name = fmt::format("{}:{}.{}", region.kind, technique, parameter);
      // The trend carries over to values never seen; the exact value catches a sweet spot.
      features[name] += share * std::log2(1 + std::abs(static_cast<double>(value))) / 4;
      features[fmt::format("{}={}", name, value)] += share / 2;
    }
  }
}

}  // namespace

Features FeaturesOf(const CostProfile& profile, const Hardware& hardware) {
  const double prior_ms = PriorMs(profile, hardware);
  Features features;
  for (const RegionProfile& region : profile.regions) {
    double region_share = 0;
    for (const LaunchProfile& launch : region.launches) {
      const LaunchEstimate estimate = EstimateLaunch(launch, hardware);
      AddLaunchFeatures(region.kind, launch, estimate, estimate.total_ms / prior_ms, features);
      region_share += estimate.total_ms / prior_ms;
    }
    AddGeneFeatures(region, region_share, features);
  }
  return features;
}

double Dot(const Features& a, const Features& b) {
  if (b.size() < a.size()) return Dot(b, a);
  double sum = 0;
  for (const auto& [name, value] : a) {
    if (const auto other = b.find(name); other != b.end()) sum += value * other->second;
  }
  return sum;
}

}  // namespace sce
