// sce suite: looks at problems without optimizing them.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <memory>

#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"
#include "kernelbench/suite.h"
#include "strategy/ir/partition.h"
#include "strategy/ir/work.h"

namespace sce {
namespace suite_command {
namespace {

constexpr const char* kDefaultSuite = "kernelbench-l1";

ExitCode ForEachProblem(ProblemSelection selection,
                        const std::function<void(const Problem&)>& print) {
  if (selection.suite.empty() && selection.files.empty()) selection.suite = kDefaultSuite;
  ExitCode code = ExitCode::kDone;
  ProblemStream stream(WithWorkloadsAsSuite(selection));
  while (const std::optional<Problem> problem = stream.Next()) {
    if (problem->graph) {
      print(*problem);
    } else {
      LogError("{}", problem->error);
      code = ExitCode::kBadInput;
    }
  }
  return code;
}

void PrintRow(const Problem& problem) {
  std::string regions;
  for (const Region& region : Partition(*problem.graph).regions) {
    const auto* fallback = std::get_if<FallbackRegion>(&region);
    regions +=
        fallback ? fmt::format(" fallback({})", fallback->op) : fmt::format(" {}", KindOf(region));
  }
  const Work work = CountWork(*problem.graph);
  fmt::print("{:>3}  {:<10} {:>10.1f} MB {:>9.1f} GFLOP  {}:{}\n", problem.id, problem.family,
             static_cast<double>(work.LeastBytes()) / 1e6, work.contraction_flops / 1e9,
             Printable(problem.name), Printable(regions));
}

// Goes by the catalogue, so that a problem that the checkout lacks counts as a difference.
ExitCode Compare(ProblemSelection checkout) {
  if (checkout.suite.empty()) checkout.suite = kDefaultSuite;
  std::map<int, Problem> files;
  for (Problem& file : LoadProblems(checkout)) files[file.id] = std::move(file);
  const std::vector<Problem> catalogue =
      LoadProblems({.suite = checkout.suite, .problems = checkout.problems});
  size_t agreeing = 0;
  bool bad_file = false;
  for (const Problem& listed : catalogue) {
    std::string difference = listed.error;
    if (!files.contains(listed.id)) {
      difference = "the checkout has no such problem";
    } else if (const Problem& file = files[listed.id]; !file.graph) {
      difference = file.error;
      bad_file = true;
    } else if (listed.graph) {
      difference = FirstDifference(*listed.graph, *file.graph);
    }
    if (difference.empty()) {
      ++agreeing;
    } else {
      fmt::print("{:>3}  {}: {}\n", listed.id, listed.name, Printable(difference));
    }
  }
  fmt::print("{} of {} problems agree\n", agreeing, catalogue.size());
  if (bad_file) return ExitCode::kBadInput;
  return agreeing == catalogue.size() ? ExitCode::kDone : ExitCode::kFailed;
}

Command& AddSuiteOptions(Command& command, ProblemSelection& selection) {
  return command.Option("--suite", &selection.suite, "The suite (default: kernelbench-l1)")
      .Option("--problems", &selection.problems, "Only these, such as 1,23,50-55");
}

Command& AddProblemOptions(Command& command, ProblemSelection& selection) {
  return AddSuiteOptions(command, selection)
      .Option("--suite-dir", &selection.suite_dir, "A KernelBench checkout to read the suite from")
      .Option("--problem", &selection.files, "Files in KernelBench's format, instead of a suite")
      .Option("--backward", &selection.backward, "The file's forward and backward pass");
}

}  // namespace
}  // namespace suite_command

void DeclareSuiteCommand(Command& sce) {
  auto selection = std::make_shared<ProblemSelection>();
  Command& suite = sce.Subcommand("suite", "List, show and compare problems", "sce suite list");

  suite_command::AddProblemOptions(
      suite.Subcommand("list", "Each problem's family, least bytes, FLOPs and regions",
                       "sce suite list --problems 1,23,50-55"),
      *selection)
      .Run([selection] {
        return suite_command::ForEachProblem(*selection, suite_command::PrintRow);
      });

  auto regions = std::make_shared<bool>(false);
  suite_command::AddProblemOptions(
      suite.Subcommand("show", "Print a problem as a file in KernelBench's format",
                       "sce suite show --problems 23 > softmax.py\n"
                       "sce suite show --problem softmax.py --regions"),
      *selection)
      .Option("--regions", regions.get(), "Print the buffers and regions that it lowers to instead")
      .Run([selection, regions] {
        return suite_command::ForEachProblem(*selection, [&](const Problem& problem) {
          fmt::print("{}",
                     Printable(*regions ? ToString(Partition(*problem.graph)) : problem.source));
        });
      });

  suite_command::AddSuiteOptions(
      suite.Subcommand("compare", "Compare the built-in catalogue with a checkout, graph by graph",
                       "sce suite compare --suite-dir KernelBench"),
      *selection)
      .RequiredOption("--suite-dir", &selection->suite_dir, "A KernelBench checkout")
      .Run([selection] { return suite_command::Compare(*selection); });
}

}  // namespace sce
