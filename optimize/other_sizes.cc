#include "optimize/other_sizes.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <set>

#include "base/files.h"
#include "kernelbench/suite.h"
#include "strategy/schedule/random.h"

namespace sce {
namespace {

using ScalarValues = std::vector<double>;

int CountWhole(const Subject& subject) {
  return static_cast<int>(std::ranges::count(subject.scalars, true, &SubjectScalar::whole));
}

std::vector<Resized> LoadAt(const Subject& subject, const std::vector<ScalarValues>& samples,
                            const std::filesystem::path& folder) {
  ProblemSelection selection;
  for (const ScalarValues& values : samples) {
    selection.files.push_back(folder / fmt::format("sizes{}.py", selection.files.size()));
    WriteFileAtomically(selection.files.back(), subject.ProblemAt(values));
  }
  std::vector<Resized> loaded;
  for (const Problem& problem : LoadProblems(selection)) {
    if (problem.graph == nullptr) continue;
    Resized& resized = loaded.emplace_back(Resized{samples[problem.id - 1], "", problem});
    for (size_t i = 0; i < subject.scalars.size(); ++i) {
      resized.label +=
          fmt::format("{}{}={}", i == 0 ? "" : ", ", subject.scalars[i].name, resized.values[i]);
    }
  }
  return loaded;
}

// Sizes keep their order, since a window may have to be shorter than its input.
ScalarValues SmallAndRagged(const Subject& subject) {
  constexpr std::array kLargest = {0, 70001, 601, 257, 37};
  std::vector<size_t> order(subject.scalars.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t i) { return subject.scalars[i].value; });
  ScalarValues values(order.size());
  int most = kLargest.at(std::min<size_t>(CountWhole(subject), kLargest.size() - 1));
  for (const size_t i : order) {
    const auto& [name, value, whole] = subject.scalars[i];
    values[i] = whole ? std::min<double>(value + 2, most) : 1.5 * value;
    if (whole) most = (most * 3 / 4) | 1;
  }
  return values;
}

// For a reference whose sizes must divide each other: each is a multiple of the smaller ones.
ScalarValues SmallMultiples(const Subject& subject) {
  std::set<double> sizes;
  for (const auto& [name, value, whole] : subject.scalars) {
    if (whole) sizes.insert(value);
  }
  constexpr std::array kMultiples = {3, 33, 66, 132};
  ScalarValues values;
  for (const auto& [name, value, whole] : subject.scalars) {
    const auto rank = static_cast<size_t>(std::distance(sizes.begin(), sizes.find(value)));
    values.push_back(whole ? kMultiples.at(std::min(rank, kMultiples.size() - 1)) : value);
  }
  return values;
}

// A prime is no multiple of anything, so no index simplifies by chance.
double PrimeFrom(int64_t least) {
  for (int64_t divisor = 2; divisor * divisor <= least; ++divisor) {
    if (least % divisor != 0) continue;
    ++least;
    divisor = 1;
  }
  return static_cast<double>(least);
}

ScalarValues Sampled(const Subject& subject, Random& random) {
  constexpr int64_t kSmallSizes = 64;
  ScalarValues values;
  for (const auto& [name, tuned, whole] : subject.scalars) {
    const auto size = static_cast<int64_t>(tuned);
    const int64_t least = size < kSmallSizes ? 5 : size + kSmallSizes;
    double value = tuned * (0.5 + random.Uniform() / 2);
    while (whole && (value = PrimeFrom(least + random.Below(std::max(least, kSmallSizes))),
                     std::ranges::count(values, value) != 0)) {
    }
    values.push_back(value);
  }
  return values;
}

}  // namespace

std::vector<Resized> OtherSizes(const Subject& subject, const std::filesystem::path& folder) {
  if (subject.scalars.empty()) return {};
  std::vector<ScalarValues> samples = {SmallAndRagged(subject), {}, {}};
  for (const auto& [name, value, whole] : subject.scalars) {
    samples[1].push_back(whole ? value + 1 : value);
    samples[2].push_back(whole ? 1 : value);
  }
  if (CountWhole(subject) == 0) samples.resize(1);
  std::vector<Resized> loaded = LoadAt(subject, samples, folder);
  if (!loaded.empty() && loaded.front().values == samples.front()) return loaded;
  samples.front() = SmallMultiples(subject);
  return LoadAt(subject, samples, folder);
}

std::variant<GeneralProgram, std::string> GeneralKernels(const Subject& subject) {
  const int needed =
      codegen::SamplesNeeded(static_cast<int>(subject.scalars.size()), CountWhole(subject));
  if (needed == 0) return "it has more than seven sizes";
  Random random(1);
  std::vector<ScalarValues> samples(needed + 2);
  for (ScalarValues& sample : samples) sample = Sampled(subject, random);
  const TempDir folder("sce-sizes");
  const std::vector<Resized> loaded = LoadAt(subject, samples, folder.path());
  if (std::ssize(loaded) < needed) return "the reference does not run at arbitrary sizes";

  std::vector<const Graph*> graphs;
  std::vector<codegen::Scalar> scalars;
  for (const SubjectScalar& scalar : subject.scalars)
    scalars.push_back({scalar.name, scalar.whole});
  for (const Resized& each : loaded) {
    graphs.push_back(each.problem.graph.get());
    for (size_t i = 0; i < scalars.size(); ++i) scalars[i].samples.push_back(each.values[i]);
  }
  return Generalize(graphs, std::move(scalars));
}

}  // namespace sce
