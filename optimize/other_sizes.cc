#include "optimize/other_sizes.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <set>

#include "base/files.h"
#include "base/text.h"
#include "kernelbench/suite.h"
#include "strategy/ir/partition.h"
#include "strategy/schedule/resolve.h"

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
  std::string text =
      subject.problem + "\n_sce_reads_sizes = True\nsize_products = [2**48]\nsize_ranges = {";
  for (const SubjectScalar& scalar : subject.scalars) {
    text += fmt::format("'{}': {}, ", scalar.name, scalar.whole ? "range(1, 2**31)" : "float");
  }
  const TempDir folder("sce-sizes");
  const std::filesystem::path file = folder.path() / "reference.py";
  WriteFileAtomically(file, subject.scalars.empty() ? subject.problem : text + "}\n");
  try {
    const Problem problem = LoadProblemFile(file);
    ProgramResolution resolution =
        Resolve(*problem.graph, {}, FindTarget("t4"), Precision::kStrict);
    if (const auto* refusal = std::get_if<Refusal>(&resolution)) return refusal->detail;
    auto& plan = std::get<ProgramPlan>(resolution);
    const std::vector<std::string> operators = FallbackOps(plan.program);
    if (!operators.empty()) return "it has no kernel for " + operators[0] + " at any size";
    return GeneralProgram{std::move(plan), problem.graph->ranges};
  } catch (const InputError& error) {
    return ReplaceAll(error.what(), file.string(), "the reference");
  }
}

std::vector<int64_t> GeneralProgram::SymbolValuesOf(const std::vector<double>& scalars) const {
  std::vector<int64_t> values;
  for (const Symbol& symbol : ranges.symbols) {
    const double value = scalars.at(values.size());
    values.push_back(symbol.is_real ? std::bit_cast<int64_t>(value) : static_cast<int64_t>(value));
  }
  return values;
}

}  // namespace sce
