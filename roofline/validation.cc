#include "roofline/validation.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "roofline/prior.h"

namespace sce {
namespace {

// Centered on zero.
std::vector<double> RanksOf(std::span<const double> values) {
  std::vector<double> sorted(values.begin(), values.end());
  std::ranges::sort(sorted);
  std::vector<double> ranks;
  for (const double value : values) {
    const auto [first, last] = std::equal_range(sorted.begin(), sorted.end(), value);
    const auto below = first - sorted.begin();
    const auto above = sorted.end() - last;
    ranks.push_back(static_cast<double>(below - above) / 2);
  }
  return ranks;
}

HeldOutProblem ScoreHeldOut(const CostModel& model, const std::vector<const CostSample*>& samples) {
  std::vector<double> measured;
  std::vector<double> prior;
  std::vector<double> estimated;
  std::vector<double> errors;
  for (const CostSample* sample : samples) {
    measured.push_back(sample->latency_ms);
    prior.push_back(PriorMs(sample->profile, sample->hardware));
    estimated.push_back(model.EstimateMs(sample->profile, sample->hardware));
    errors.push_back(std::abs(std::log(estimated.back() / measured.back())));
  }
  std::ranges::sort(errors);
  return {.problem = samples.front()->problem,
          .device = samples.front()->device,
          .samples = static_cast<int>(samples.size()),
          .prior_correlation = RankCorrelation(prior, measured),
          .model_correlation = RankCorrelation(estimated, measured),
          .median_error_factor = std::exp(errors[errors.size() / 2])};
}

}  // namespace

double RankCorrelation(std::span<const double> a, std::span<const double> b) {
  const std::vector<double> ranks_a = RanksOf(a);
  const std::vector<double> ranks_b = RanksOf(b);
  double ab = 0;
  double aa = 0;
  double bb = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    ab += ranks_a[i] * ranks_b[i];
    aa += ranks_a[i] * ranks_a[i];
    bb += ranks_b[i] * ranks_b[i];
  }
  return aa > 0 && bb > 0 ? ab / std::sqrt(aa * bb) : 0;
}

std::vector<HeldOutProblem> CrossValidate(std::span<const CostSample> samples, int folds) {
  // By problem alone, so that its times on another device are held out with it.
  std::map<std::string, int> fold_of;
  for (const CostSample& sample : samples) fold_of.emplace(sample.problem, 0);
  int dealt = 0;
  for (auto& [problem, fold] : fold_of) fold = dealt++ % folds;

  std::vector<HeldOutProblem> scores;
  for (int fold = 0; fold < std::min(folds, dealt); ++fold) {
    std::vector<CostSample> fitted;
    std::map<std::array<std::string, 3>, std::vector<const CostSample*>> held_out;
    for (const CostSample& sample : samples) {
      if (fold_of[sample.problem] == fold) {
        held_out[{sample.problem, sample.device, sample.region}].push_back(&sample);
      } else {
        fitted.push_back(sample);
      }
    }
    const CostModel model(fitted);
    for (const auto& [key, group] : held_out) {
      if (std::ssize(group) >= kLeastSamplesToRank) scores.push_back(ScoreHeldOut(model, group));
    }
  }
  return scores;
}

}  // namespace sce
