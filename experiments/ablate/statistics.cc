#include "experiments/ablate/statistics.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <span>

#include "strategy/schedule/random.h"

namespace sce::ablate {
namespace {

constexpr int kResamples = 2000;
constexpr int kResamplesInTail = kResamples / 40;
constexpr int kNever = std::numeric_limits<int>::max();

// One problem's searches that count.
struct Block {
  double best_ms = std::numeric_limits<double>::infinity();
  double slowest_ms = 0;
  std::vector<std::vector<const Trace*>> by_arm;  // Then by seed.
};

using Score = std::function<double(const Block&, const Trace&)>;

Block BlockOf(const Record& record, int problem) {
  Block block;
  for (const auto& [key, trace] : record.searches) {
    if (key.problem != problem || trace.improvements.empty()) continue;
    block.best_ms = std::min(block.best_ms, trace.improvements.back().time_ms);
    block.slowest_ms = std::max(block.slowest_ms, trace.improvements.front().time_ms);
  }
  block.by_arm.resize(record.arms.size());
  for (const uint64_t seed : record.seeds) {
    const auto finished = [&](const std::string& arm) {
      return record.searches.contains({problem, arm, seed});
    };
    if (!std::ranges::all_of(record.arms, finished)) continue;
    for (size_t arm = 0; arm < record.arms.size(); ++arm) {
      block.by_arm[arm].push_back(&record.searches.at({problem, record.arms[arm], seed}));
    }
  }
  return block;
}

std::optional<double> BestMsAfter(const Trace& trace, int evaluations) {
  std::optional<double> best_ms;
  for (const Improvement& step : trace.improvements) {
    if (step.evaluation <= evaluations) best_ms = step.time_ms;
  }
  return best_ms;
}

int EvaluationsToReach(const Block& block, const Trace& trace) {
  for (const Improvement& step : trace.improvements) {
    if (step.time_ms <= block.best_ms * (1 + kNearBest)) return step.evaluation;
  }
  return kNever;
}

// The mean over problems of the mean over seeds: first of the data, then of each resample. Every
// call makes the same draws, so the means of two arms are paired.
std::vector<double> Means(std::span<const Block> blocks, size_t arm, const Score& score) {
  std::vector<std::vector<double>> scores;
  for (const Block& block : blocks) {
    scores.emplace_back();
    for (const Trace* trace : block.by_arm[arm]) scores.back().push_back(score(block, *trace));
  }
  Random random(0);
  std::vector<double> means(1 + kResamples);
  for (size_t sample = 0; sample < means.size(); ++sample) {
    const auto pick = [&](size_t i, size_t count) { return sample == 0 ? i : random.Below(count); };
    for (size_t i = 0; i < scores.size(); ++i) {
      const std::vector<double>& seeds = scores[pick(i, scores.size())];
      double sum = 0;
      for (size_t j = 0; j < seeds.size(); ++j) sum += seeds[pick(j, seeds.size())];
      means[sample] += sum / static_cast<double>(seeds.size());
    }
    means[sample] /= static_cast<double>(scores.size());
  }
  return means;
}

// Of a function of the full search's mean and of an arm's.
Interval IntervalOf(const std::vector<double>& full, std::vector<double> own,
                    double (*figure)(double full, double own)) {
  std::ranges::transform(full, own, own.begin(), figure);
  std::sort(own.begin() + 1, own.end());
  return {own[0], own[1 + kResamplesInTail], own[kResamples - kResamplesInTail]};
}

Generation GenerationOf(std::span<const Block> blocks, size_t arm, int evaluations) {
  const Score log_ratio = [&](const Block& block, const Trace& trace) {
    return std::log(BestMsAfter(trace, evaluations).value_or(block.slowest_ms) / block.best_ms);
  };
  const std::vector<double> full = Means(blocks, 0, log_ratio);
  const std::vector<double> own = Means(blocks, arm, log_ratio);
  Generation generation{
      IntervalOf(full, own, [](double, double b) { return std::exp(b); }),
      IntervalOf(full, own, [](double a, double b) { return 1 - std::exp(a - b); })};
  for (const Block& block : blocks) {
    for (const Trace* trace : block.by_arm[arm]) {
      if (!BestMsAfter(*trace, evaluations)) ++generation.without_kernel;
    }
  }
  return generation;
}

ArmFigures FiguresOf(const Record& record, std::span<const Block> blocks, size_t arm) {
  const int budget = record.checkpoints.back();
  ArmFigures figures{.arm = record.arms[arm], .fewest_evaluations = budget};
  for (const int evaluations : record.checkpoints) {
    figures.generations.push_back(GenerationOf(blocks, arm, evaluations));
  }
  for (const int evaluations : Doublings(record)) {
    figures.doublings.push_back(GenerationOf(blocks, arm, evaluations));
  }
  std::vector<int> needed;
  for (const Block& block : blocks) {
    for (const Trace* trace : block.by_arm[arm]) {
      needed.push_back(EvaluationsToReach(block, *trace));
      figures.fewest_evaluations = std::min(figures.fewest_evaluations, trace->evaluations);
    }
  }
  std::ranges::sort(needed);
  figures.searches = static_cast<int>(needed.size());
  figures.reached = figures.searches - static_cast<int>(std::ranges::count(needed, kNever));
  if (const int middle = needed[(needed.size() - 1) / 2]; middle != kNever) figures.median = middle;

  const Score capped = [&](const Block& block, const Trace& trace) {
    return std::min(budget, EvaluationsToReach(block, trace));
  };
  const std::vector<double> full = Means(blocks, 0, capped);
  const std::vector<double> own = Means(blocks, arm, capped);
  figures.capped_mean = IntervalOf(full, own, [](double, double b) { return b; });
  figures.full_needs = IntervalOf(full, own, [](double a, double b) { return a / b; });
  return figures;
}

std::vector<ArmFigures> AllArms(const Record& record, std::span<const Block> blocks) {
  std::vector<ArmFigures> arms;
  for (size_t arm = 0; arm < record.arms.size() && !blocks.empty(); ++arm) {
    arms.push_back(FiguresOf(record, blocks, arm));
  }
  return arms;
}

}  // namespace

std::vector<int> Doublings(const Record& record) {
  std::vector<int> counts;
  for (int count = 1; count < record.checkpoints.back(); count *= 2) counts.push_back(count);
  counts.push_back(record.checkpoints.back());
  return counts;
}

Figures Analyse(const Record& record) {
  Figures figures;
  std::vector<Block> blocks;
  for (const Subject& problem : record.problems) {
    const Block block = BlockOf(record, problem.id);
    if (block.by_arm.front().empty() || std::isinf(block.best_ms)) {
      figures.left_out.push_back(problem);
      continue;
    }
    blocks.push_back(block);
    figures.problems.push_back({problem, block.best_ms, AllArms(record, {&block, 1})});
  }
  figures.arms = AllArms(record, blocks);
  return figures;
}

}  // namespace sce::ablate
