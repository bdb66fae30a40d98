#include "roofline/cost_model.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>
#include <utility>

#include "roofline/prior.h"
#include "roofline/ridge.h"

namespace sce {
namespace {

// Each is the variance of the noise over that of a weight. What holds for a problem's own
// measurements is trusted more than what held for other problems.
constexpr double kHistoryPenalty = 3;
constexpr double kProblemPenalty = 0.5;
// Problems differ from one another by about twice what the features leave unexplained within one.
constexpr double kProblemOffsetRatio = 4;
// A feature this large is hardly penalized: one measurement sets the problem's level.
constexpr double kLevelFeature = 30;
constexpr size_t kMaxObservations = 256;
// Neither one wild time nor an extrapolation moves anything by more than e to this power.
constexpr double kMaxLogCorrection = 4;

double BoundedCorrection(double log_ratio) {
  return std::clamp(log_ratio, -kMaxLogCorrection, kMaxLogCorrection);
}

bool IsUsableTime(double latency_ms) { return latency_ms > 0 && std::isfinite(latency_ms); }

Features FeaturesWithLevel(const CostProfile& profile, const Hardware& hardware) {
  Features features = FeaturesOf(profile, hardware);
  features["level"] = kLevelFeature;
  return features;
}

// Explains what the prior and the `known` weights leave, with an offset for each problem or region.
Features Fit(std::span<const CostSample> samples, const Features& known, double penalty) {
  std::map<std::tuple<std::string, std::string, std::string>, size_t> group_of;
  std::vector<std::vector<RegressionRow>> groups;
  for (const CostSample& sample : samples) {
    if (!IsUsableTime(sample.latency_ms)) continue;
    const auto [group, is_new] =
        group_of.try_emplace({sample.problem, sample.region, sample.device}, groups.size());
    if (is_new) groups.emplace_back();
    const double ratio = sample.latency_ms / PriorMs(sample.profile, sample.hardware);
    Features features = FeaturesOf(sample.profile, sample.hardware);
    const double residual = BoundedCorrection(std::log(ratio)) - Dot(features, known);
    groups[group->second].push_back({std::move(features), residual});
  }
  return FitRidge(groups, penalty, kProblemOffsetRatio);
}

}  // namespace

CostModel::CostModel(std::span<const CostSample> history)
    : history_weights_(std::make_shared<const Features>(Fit(history, {}, kHistoryPenalty))) {}

CostModel CostModel::RefinedBy(std::span<const CostSample> regions) const {
  CostModel refined;
  refined.history_weights_ = history_weights_;
  refined.problem_weights_ = Fit(regions, *history_weights_, kProblemPenalty);
  return refined;
}

double CostModel::EstimateMs(const CostProfile& profile, const Hardware& hardware) const {
  const Features features = FeaturesWithLevel(profile, hardware);
  const double correction = Dot(features, *history_weights_) + Dot(features, problem_weights_);
  return PriorMs(profile, hardware) * std::exp(BoundedCorrection(correction));
}

// A problem has fewer measurements than features, so this solves the dual form of the regression.
void CostModel::Observe(const CostProfile& profile, const Hardware& hardware, double latency_ms) {
  if (!IsUsableTime(latency_ms)) return;
  if (observations_.size() == kMaxObservations) {
    observations_.erase(observations_.begin());
    products_.erase(products_.begin());
    for (std::vector<double>& row : products_) row.erase(row.begin());
  }
  Features features = FeaturesWithLevel(profile, hardware);
  const double residual = BoundedCorrection(std::log(latency_ms / PriorMs(profile, hardware))) -
                          Dot(features, *history_weights_);
  observations_.push_back({std::move(features), residual});
  std::vector<double>& products = products_.emplace_back();
  for (const Observation& earlier : observations_) {
    products.push_back(Dot(earlier.features, observations_.back().features));
  }

  const size_t count = observations_.size();
  std::vector<double> gram(count * count);
  std::vector<double> residuals(count);
  for (size_t i = 0; i < count; ++i) {
    std::ranges::copy(products_[i], &gram[i * count]);
    residuals[i] = observations_[i].residual;
  }
  const std::vector<double> influence =
      SolveRidgeSystem(std::move(gram), std::move(residuals), kProblemPenalty);
  problem_weights_.clear();
  for (size_t i = 0; i < count; ++i) {
    for (const auto& [name, value] : observations_[i].features) {
      problem_weights_[name] += influence[i] * value;
    }
  }
}

}  // namespace sce
