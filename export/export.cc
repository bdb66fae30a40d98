#include "export/export.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "agents/task.h"
#include "agents/written_kernel.h"
#include "base/files.h"
#include "base/json_file.h"
#include "base/log.h"
#include "base/suggest.h"
#include "base/text.h"
#include "kernelbench/python_helper.h"
#include "kernelbench/workloads.h"
#include "run/earlier_run.h"
#include "run/results.h"
#include "run/run_directory.h"
#include "strategy/codegen/compiler.h"
#include "strategy/codegen/standalone.h"
#include "strategy/schedule/resolve.h"

namespace sce {
namespace {

using ExportedFiles = std::map<std::string, std::string>;

std::string Provenance(const RunJson& row, const std::string& device) {
  std::string text =
      fmt::format("{}, in the precision class {}.\nStrategy: {}\n", row.value("name", ""),
                  row.value("precision", ""), row.value("strategy_text", ""));
  if (row.at("status") == "verified") return text + fmt::format("Verified on {}.", device);
  return text + fmt::format("It is {}: it has not been run on a GPU.", row.value("status", ""));
}

// A folder beside the export, with a file for each of its kernels.
void AddCubins(const ProgramPlan& plan, const Shipment& shipment, ExportedFiles& files) {
  const auto compilation = Compiler().Compile(plan, Backend::kCuda);
  if (const auto* failure = std::get_if<CompileFailure>(&compilation))
    throw InputError(failure->log);
  const std::vector<Step>& compiled = std::get<CompiledProgram>(compilation).executable.steps;
  for (size_t i = 0; i < compiled.size(); ++i) {
    if (const auto* launch = std::get_if<Launch>(&shipment.program.executable.steps.at(i))) {
      const std::filesystem::path folder = shipment.name + ".cubins";
      files[folder / shipment.part / (launch->entry + ".cubin")] =
          ReadFile(std::get<Launch>(compiled[i]).binary);
    }
  }
}

// The kernel is planned again, so it must be shown to be the one that was judged.
Shipment ShipmentOf(Problem problem, const GivenStrategy& winner, const RunJson& row,
                    const std::string& precision, const RunJson& results,
                    const std::filesystem::path& run, ExportedFiles* cubins) {
  if (problem.graph == nullptr) throw InputError(problem.error);
  if (row.value("digest", "") != problem.digest) {
    throw InputError("the problem has changed since the run; give --suite-dir the same checkout");
  }
  // Graphs of another release, or of another PyTorch, differ anyway.
  const std::string judged = row.value("graph_digest", "");
  if (judged != problem.graph_digest &&
      Split(judged, '-')[0] == Split(problem.graph_digest, '-')[0]) {
    throw InputError(
        "it computes something else than in the run, since a file or a variable that it reads has "
        "changed; put that back, or judge it anew with `sce verify`");
  }
  problem.name = row.at("name");
  const Target target = TargetOf(results);
  const ProgramResolution resolution =
      Resolve(*problem.graph, winner.written ? ProgramGenes() : winner.genes, target,
              MakeTask(problem, precision, "", {target}).precision);
  if (const auto* refusal = std::get_if<Refusal>(&resolution)) throw InputError(refusal->detail);
  const auto& plan = std::get<ProgramPlan>(resolution);
  const std::string stem = RunDirectory::KernelStem(problem);
  // Bands are named after the first, and passes after their file.
  const auto spec = nlohmann::json::parse(problem.spec);
  std::string named = stem, part = spec.value("pass", "");
  if (!part.empty()) {
    named = RunDirectory::KernelStem(
        {.id = 1, .name = problem.name.substr(0, problem.name.rfind("_" + part))});
  } else if (!plan.program.sizes.empty()) {
    named = RunDirectory::KernelStem({.id = 1, .name = problem.name});
    part = std::to_string(problem.graph->ranges.most_product);
  }
  Shipment shipment{problem, SourceOf(plan, winner.written ? &*winner.written : nullptr),
                    "sce_" + ReplaceAll(ToLower(named.substr(named.find('/') + 1)), "-", "_"),
                    Provenance(row, results.value("device", "")), part};
  if (!winner.written && EmitStandalone(plan, problem.name) != ReadText(run / (stem + ".cu"))) {
    shipment.comment += "\nThis release of sce spells the strategy otherwise than the run did.";
    LogWarning("{}: its source differs from the run's; `sce verify` judges today's", problem.name);
  }
  if (cubins != nullptr && !winner.written) AddCubins(plan, shipment, *cubins);
  return shipment;
}

// A checkout's file for a problem of the catalogue, whose constructor takes other arguments.
const Problem& TwinOf(const Problem& problem, const std::vector<Problem>& checkout) {
  const auto twin = std::ranges::find(checkout, problem.id, &Problem::id);
  if (twin == checkout.end()) throw InputError("the checkout does not have it");
  if (twin->graph == nullptr) throw InputError(twin->error);
  const std::string difference = FirstDifference(*problem.graph, *twin->graph);
  if (!difference.empty()) throw InputError("the checkout's problem differs: " + difference);
  return *twin;
}

// Of a run's forward and backward passes, the pair that is faster together.
void KeepFasterPasses(const RunJson& rows, const std::filesystem::path& run,
                      std::vector<GivenStrategy>& winners) {
  std::map<int, std::vector<double>> times_ms;
  for (const RunJson& row : rows) {
    const int id = row.at("id");
    if (std::ranges::count(winners, id, &GivenStrategy::problem) == 0) continue;
    times_ms[(id + 1) / 2].push_back(
        row.at("latency_ms").is_number() ? row["latency_ms"].get<double>() : 0);
  }
  std::erase_if(times_ms, [](const auto& pair) { return pair.second.size() < 2; });
  if (times_ms.empty())
    throw InputError(
        fmt::format("{}: has kernels for only one pass; see why in its results", run.string()));
  const int faster = std::ranges::min_element(times_ms, {}, [](const auto& pair) {
                       return pair.second[0] + pair.second[1];
                     })->first;
  std::erase_if(winners,
                [&](const GivenStrategy& each) { return (each.problem + 1) / 2 != faster; });
}

std::vector<std::filesystem::path> WriteExported(const ExportedFiles& files,
                                                 const std::filesystem::path& out) {
  for (const auto& [name, text] : files) {
    if (!exists(out / name) || ReadFile(out / name) == text) continue;
    throw InputError(fmt::format("{}: exists with other content; move it, or choose another --out",
                                 (out / name).string()));
  }
  std::vector<std::filesystem::path> written;
  for (const auto& [name, text] : files)
    WriteFileAtomically(written.emplace_back(out / name), text);
  return written;
}

}  // namespace

ProgramSource SourceOf(const ProgramPlan& plan, const Written* written) {
  if (written == nullptr) return EmitProgram(plan);
  if (written->triton) throw InputError("it is Triton; the run's own file is a ModelNew already");
  auto parsed = ParseWritten(written->source, plan.program.buffers, plan.target);
  if (const auto* failure = std::get_if<CompileFailure>(&parsed)) throw InputError(failure->log);
  return std::get<ProgramSource>(std::move(parsed));
}

ExportOutcome ExportRun(const ExportRequest& request) {
  const std::string format = ToLower(request.format);
  const std::vector<std::string> formats = {"cuda", "modelnew", "operator", "solution"};
  if (std::ranges::count(formats, format) == 0) {
    throw InputError(UnknownNameMessage("format", format, formats));
  }
  if (request.cubins && format != "modelnew" && format != "operator") {
    throw InputError("--cubins is for the formats modelnew and operator");
  }
  const std::filesystem::path run =
      RunDirectory::HoldsRun(request.run / "search") ? request.run / "search" : request.run;
  RunRequest earlier = VerificationOf(run);
  if (format == "solution" &&
      (earlier.selection.suite != kWorkloadsSuite ||
       ToLower(earlier.selection.suite_dir.extension().string()) == ".py")) {
    throw InputError("--format solution is for a run on a definition or a task.yml; use modelnew");
  }
  const bool from_catalogue = earlier.selection.suite_dir.empty();
  if (!from_catalogue && !request.suite_dir.empty())
    earlier.selection.suite_dir = absolute(request.suite_dir);
  std::vector<GivenStrategy>& winners = earlier.strategies;
  if (!request.problems.empty()) {
    const std::vector<int> wanted = ParseProblemIds(request.problems);
    std::erase_if(winners,
                  [&](const auto& each) { return !std::ranges::count(wanted, each.problem); });
    for (const int id : wanted) {
      if (std::ranges::count(winners, id, &GivenStrategy::problem) != 0) continue;
      throw InputError(fmt::format("{}: has no kernel for problem {}", run.string(), id));
    }
    if (!earlier.selection.suite.empty()) earlier.selection.problems = request.problems;
  }

  const RunJson results = ReadRunJson(run / "results.json");
  if (earlier.selection.suite == kPassesSuite) {
    if (format == "cuda")
      throw InputError("a run with --backward is exported as modelnew or operator");
    KeepFasterPasses(results.at("problems"), run, winners);
  }
  ExportOutcome outcome;
  ExportedFiles files;
  std::vector<Bands> shipments;
  std::optional<PythonHelper> call_form;
  if (format != "cuda") call_form = StartCallForm();
  const std::vector<Problem> problems = LoadProblems(earlier.selection);
  std::vector<Problem> twins;
  if (from_catalogue && !request.suite_dir.empty()) {
    earlier.selection.suite_dir = absolute(request.suite_dir);
    twins = LoadProblems(earlier.selection);
  }
  const auto refuse = [&](const Problem& problem, const InputError& error) {
    outcome.refusals.push_back(fmt::format("{} {}: {}", problem.id, problem.name, error.what()));
  };
  for (const Problem& problem : problems) {
    const auto winner = std::ranges::find(winners, problem.id, &GivenStrategy::problem);
    if (winner == winners.end()) continue;
    const RunJson& rows = results.at("problems");
    const RunJson& row = *std::find_if(
        rows.begin(), rows.end(), [&](const RunJson& each) { return each.at("id") == problem.id; });
    try {
      ExportedFiles cubins;
      Shipment shipment = ShipmentOf(problem, *winner, row, earlier.config.precision, results, run,
                                     request.cubins ? &cubins : nullptr);
      if (!twins.empty()) shipment.problem = TwinOf(problem, twins);
      files.merge(cubins);
      // Parts come last, and are shipped together.
      if (shipments.empty() || shipments.back().back().part.empty()) shipments.emplace_back();
      shipments.back().push_back(std::move(shipment));
    } catch (const InputError& error) {
      refuse(problem, error);
    }
  }
  if (earlier.selection.suite == kPassesSuite && !outcome.refusals.empty()) return outcome;
  for (const Bands& bands : shipments) {
    try {
      if (format == "cuda") files.merge(AsCudaLibrary(bands));
    } catch (const InputError& error) {
      refuse(bands[0].problem, error);
    }
  }
  if (call_form) {
    const std::vector<PythonFile> modules =
        AsPython(shipments, format == "operator", *std::move(call_form));
    nlohmann::json joined = nlohmann::json::array();
    for (size_t i = 0; i < modules.size(); ++i) {
      if (!modules[i].refusal.empty()) {
        outcome.refusals.push_back(modules[i].refusal);
      } else if (format == "solution") {
        joined.push_back(nlohmann::json::array({shipments[i][0].problem.spec, modules[i].text}));
      } else {
        files[shipments[i][0].name + (format == "operator" ? "_op.py" : ".py")] = modules[i].text;
      }
    }
    if (!joined.empty()) {
      files = AskPython("sce_torch.benchmarks.solution",
                        {{"modules", joined}, {"device", results.value("device", "")}})
                  .get<ExportedFiles>();
    }
  }
  outcome.files = WriteExported(files, request.out.empty() ? request.run / "export" : request.out);
  return outcome;
}

}  // namespace sce
