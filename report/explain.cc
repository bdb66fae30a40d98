#include "report/explain.h"

#include <fmt/core.h>

#include <algorithm>

#include "agents/evaluation.h"
#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/text.h"
#include "report/diff.h"
#include "report/run_files.h"
#include "report/take_out.h"
#include "run/earlier_run.h"
#include "run/machine.h"
#include "run/results.h"
#include "run/run_directory.h"
#include "strategy/schedule/strategy_proto.h"

namespace sce::report {
namespace {

// Without the skeletons, which are the same files whatever the strategy.
std::string GeneratedText(const Draft& draft) {
  std::string text;
  for (const RegionPlan& region : draft.plan->regions) {
    for (const KernelPlan& kernel : region.kernels) {
      text += EmitKernel(kernel, draft.plan->program.buffers).text;
    }
  }
  return text;
}

// Against the first of its lineage, or against the plain kernel if that is the winner itself.
RunJson SourceDiff(const Draft& winner, const RunJson& row, std::span<const RunJson> journal,
                   Translator& translator) {
  ProgramGenes start;
  std::string against = "the plain kernel, which uses no technique";
  const RunJson& lineage = FieldIn(row, "lineage");
  for (const RunJson& line : journal) {
    if (lineage.size() < 2 || !line.contains("genes") || line.contains("source") ||
        TextIn(line, "candidate") != TextIn(lineage.front(), "candidate")) {
      continue;
    }
    start = StrategyFromJson(line.at("genes").dump());
    against = "its first ancestor, " + TextIn(line, "candidate");
  }
  const auto planned = translator.Plan(start);
  const auto* first = std::get_if<Draft>(&planned);
  if (first == nullptr) return nullptr;
  return {{"against", against},
          {"text", UnifiedDiff(GeneratedText(*first), GeneratedText(winner))}};
}

RunJson WorthJson(const Task& task, const Draft& winner, const Worth& worth) {
  const char* time_field = task.measured() ? "latency_ms" : "estimate_ms";
  const auto time = [](double time_ms) { return time_ms > 0 ? RunJson(time_ms) : RunJson(); };
  RunJson techniques = RunJson::array();
  for (const TakenOut& taken : worth.techniques) {
    techniques.push_back({{"region", taken.region},
                          {"technique", taken.technique},
                          {time_field, time(taken.time_ms)},
                          {"why_not", taken.why_not},
                          {"strategy", taken.strategy}});
  }
  return {{"measured", task.measured()},
          {"device", task.device_name},
          {"strategy", StrategyText(winner.genes())},
          {time_field, time(worth.winner_ms)},
          {"techniques", std::move(techniques)}};
}

void Store(RunJson explanation, const std::filesystem::path& file) {
  RunJson stored = exists(file) ? ReadRunJson(file) : RunJson{{"format", kRunFormat}};
  RunJson kept = RunJson::array();
  for (const RunJson& earlier : FieldIn(stored, "problems")) {
    if (earlier.at("id") != explanation.at("id")) {
      kept.push_back(earlier);
    } else if (earlier.at("worth").at("measured") > explanation.at("worth").at("measured")) {
      return;
    }
  }
  kept.push_back(std::move(explanation));
  stored["problems"] = std::move(kept);
  WriteFileAtomically(file, FormatRunJson(stored));
}

// Its strategies are the native winners that were asked for.
RunRequest RequestFor(const std::filesystem::path& folder, const RunJson& results,
                      const ExplainRequest& asked) {
  RunRequest request = VerificationOf(folder);
  if (!asked.suite_dir.empty()) request.selection.suite_dir = asked.suite_dir;
  const std::vector<int> ids =
      asked.problems.empty() ? std::vector<int>() : ParseProblemIds(asked.problems);
  std::erase_if(request.strategies, [&](const GivenStrategy& winner) {
    return winner.written || (!ids.empty() && std::ranges::count(ids, winner.problem) == 0);
  });
  for (const int id : ids) {
    if (std::ranges::count(request.strategies, id, &GivenStrategy::problem) > 0) continue;
    throw InputError(
        fmt::format("{}: problem {} has no native winner here; leave it out", folder.string(), id));
  }
  if (!ids.empty() && !request.selection.suite.empty()) request.selection.problems = asked.problems;
  request.config.device = asked.device;
  Settle(request);
  if (!GpuOf(request.config)) request.config.target = TargetOf(results).name;
  request.selection.with_small_shapes = false;
  return request;
}

void ExplainAll(const std::filesystem::path& folder, const ExplainRequest& asked) {
  const RunJson results = ReadResults(folder);
  const RunRequest request = RequestFor(folder, results, asked);
  const Config& config = request.config;
  JournalLines lines = ReadJournalLines(folder);
  ProblemStream stream(request.selection);
  const TempDir scratch("sce-explain");
  const std::unique_ptr<Judge> judge = Judge::Start({.gpu = GpuOf(config),
                                                     .work_dir = folder,
                                                     .cache_dir = JudgeCacheDir(),
                                                     .compile_helpers = 0});
  const RunDevice device = OpenDevice(config, *judge);
  Compiler compiler;
  ThreadPool pool;
  Journal journal(scratch.path() / "journal.jsonl");
  const CostModel prior;
  const SearchResources resources{
      [&](const ProgramPlan& plan, Backend backend) { return compiler.Compile(plan, backend); },
      pool, *judge, journal, prior};

  while (const std::optional<Problem> problem = stream.Next()) {
    const auto given = std::ranges::find(request.strategies, problem->id, &GivenStrategy::problem);
    if (given == request.strategies.end()) continue;
    if (problem->graph == nullptr) throw InputError(problem->error);
    const Task task = MakeTask(*problem, config.precision, device.name, device.hardware);
    Translator translator(task, resources.compile, pool);
    const auto planned = translator.Plan(given->genes);
    const auto* winner = std::get_if<Draft>(&planned);
    if (winner == nullptr) {
      LogWarning("{}: its winner has no plan for this device", Printable(task.judged.name));
      continue;
    }
    const RunJson& rows = results.at("problems");
    const RunJson& row = *std::find_if(rows.begin(), rows.end(), [&](const RunJson& each) {
      return each.at("id") == problem->id;
    });
    Store({{"id", problem->id},
           {"strategy", FieldIn(row, "strategy_text")},
           {"worth", WorthJson(task, *winner, TakeOutEach(task, *winner, translator, resources))},
           {"diff", SourceDiff(*winner, row, lines.by_problem[problem->id], translator)}},
          folder / kExplanationsFile);
    LogInfo("{}: explained", Printable(task.judged.name));
  }
}

}  // namespace

void Explain(const std::filesystem::path& folder, const ExplainRequest& asked) {
  try {
    ExplainAll(folder, asked);
  } catch (const RunJson::exception& error) {
    throw InputError(fmt::format("{}: damaged; delete it and try again: {}",
                                 (folder / kExplanationsFile).string(), error.what()));
  }
}

}  // namespace sce::report
