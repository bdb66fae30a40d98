#include "kernelbench/suite.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "base/cache_trim.h"
#include "base/error.h"
#include "base/paths.h"
#include "base/subprocess.h"
#include "base/suggest.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "kernelbench/python_helper.h"
#include "kernelbench/suite_checkout.h"
#include "kernelbench/workloads.h"
#include "strategy/ir/frozen/freeze.h"

namespace sce {
namespace suite {
namespace {

using nlohmann::json;

// Past this, forking another exporter takes longer than the problems that it would save.
constexpr int kMaxExportJobs = 8;

// By level.
constexpr std::array<std::string_view, 3> kCheckoutSuites = {"kernelbench-l1", "kernelbench-l2",
                                                             "kernelbench-l3"};

// A running `python -m sce_torch.export`, whose docstring has the protocol.
class Exporter {
 public:
  explicit Exporter(const json& request) : process_(Options()) {
    process_.Write(request.dump());
    process_.CloseInput();
  }

  json ReadLine() {
    if (const std::optional<std::string> line = process_.ReadLine()) return json::parse(*line);
    process_.Wait();
    const std::string_view log = Trim(process_.error_output());
    throw EnvironmentError(fmt::format(
        "{} could not export the problems: {}\nIt needs Python 3.11 and PyTorch 2.11 or later. Run "
        "`sce doctor`, or set SCE_PYTHON to an interpreter that has them.",
        PythonExecutable().string(), Printable(log.substr(log.rfind('\n') + 1))));
  }

 private:
  static SubprocessOptions Options() {
    SubprocessOptions options = PythonModule("sce_torch.export");
    // Looking for a GPU in the usual way would leave the forked workers unable to use one.
    options.environment.insert({{"OMP_NUM_THREADS", "1"},
                                {"OPENBLAS_NUM_THREADS", "1"},
                                {"PYTORCH_NVML_BASED_CUDA_CHECK", "1"}});
    return options;
  }

  Subprocess process_;
};

json ExportRequest(const std::vector<std::string>& specs) {
  constexpr int64_t kCacheBytes = int64_t{64} << 20;
  const std::filesystem::path cache = CacheDir() / "graphs";
  TrimCacheFolder(cache, kCacheBytes);
  json request = {{"specs", json::array()},
                  {"cache", cache.string()},
                  {"jobs", std::min(AvailableCores(), kMaxExportJobs)}};
  for (const std::string& spec : specs) request["specs"].push_back(json::parse(spec));
  return request;
}

std::string CatalogueSpec(const std::string& name, int id, std::string_view shape) {
  return json{{"suite", name}, {"id", id}, {"shape", shape}}.dump();
}

Problem FileProblem(int id, const std::filesystem::path& file, json spec = json::object()) {
  const std::string path = std::filesystem::absolute(file).lexically_normal().string();
  spec["file"] = path;
  try {
    return {.id = id, .name = file.stem().string(), .spec = spec.dump()};
  } catch (const json::type_error&) {
    throw InputError(fmt::format("{}: the path is not valid UTF-8; rename it", Printable(path)));
  }
}

std::map<int, Problem> ReadCatalogue(const std::string& name) {
  std::map<int, Problem> problems;
  for (const json& entry : Exporter(json{{"catalogue", name}}).ReadLine()) {
    const int id = entry.at("id");
    problems[id] = {.id = id,
                    .name = entry.at("name"),
                    .family = entry.at("family"),
                    .spec = CatalogueSpec(name, id, "full")};
  }
  return problems;
}

std::vector<Problem> Choose(const std::map<int, Problem>& all, const std::string& numbers) {
  std::vector<Problem> chosen;
  if (numbers.empty()) {
    for (const auto& [id, problem] : all) chosen.push_back(problem);
    return chosen;
  }
  for (int id : ParseProblemIds(numbers)) {
    if (!all.contains(id)) {
      throw InputError(
          fmt::format("--problems: there is no problem {}; the numbers run from {} to {}", id,
                      all.begin()->first, all.rbegin()->first));
    }
    chosen.push_back(all.at(id));
  }
  return chosen;
}

void FillFromLine(Problem& problem, const json& line) {
  problem.source = line.value("source", "");
  problem.digest = line.value("digest", "");
  problem.graph_digest = line.value("graph_digest", "");
  problem.error = Printable(line.value("error", ""));
  if (!problem.error.empty()) return;
  try {
    problem.graph = std::make_shared<const Graph>(ParseGraph(line.at("graph").dump()));
  } catch (const InputError& error) {
    problem.error = fmt::format("{}: {}", problem.name, error.what());
  }
}

std::shared_ptr<const Graph> GraphOf(const json& line) {
  Problem problem;
  FillFromLine(problem, line);
  return problem.graph;
}

}  // namespace
}  // namespace suite

struct ProblemStream::State {
  ProblemSelection selection;
  std::map<int, Problem> catalogue;
  std::vector<Problem> listing;
  size_t next = 0;
  std::optional<suite::Exporter> exporter;
  std::deque<Problem> loaded;  // Before the listing was final.

  // A checkout's file gets the catalogue's family and small shape only if their graphs agree.
  bool NeedsComparing(int id) const {
    return !selection.suite_dir.empty() && catalogue.contains(id);
  }
  bool NeedsSmallShape(int id) const {
    return selection.with_small_shapes && catalogue.contains(id);
  }

  std::map<int, Problem> Available() {
    std::map<int, Problem> all;
    if (selection.suite.empty()) {
      for (const std::filesystem::path& file : selection.files) {
        const int id = static_cast<int>(all.size()) + 1;
        all[id] = suite::FileProblem(id, file);
      }
      return all;
    }
    if (selection.suite == kPassesSuite) return ListPasses(selection.suite_dir);
    if (selection.suite == kWorkloadsSuite) {
      const std::string& wanted = selection.problems;
      return ListWorkloads(selection.suite_dir,
                           wanted.empty() ? 0 : ParseProblemIds(wanted).back());
    }
    const std::vector<std::string> names = SuiteNames();
    const auto found = std::ranges::find(names, ToLower(selection.suite));
    if (found == names.end()) throw InputError(UnknownNameMessage("suite", selection.suite, names));
    selection.suite = *found;
    catalogue = suite::ReadCatalogue(selection.suite);
    if (selection.suite_dir.empty() && catalogue.empty()) {
      throw InputError(fmt::format(
          "{} has no built-in catalogue; pass a KernelBench checkout with --suite-dir", *found));
    }
    if (selection.suite_dir.empty()) return catalogue;
    const auto index =
        std::ranges::find(suite::kCheckoutSuites, *found) - suite::kCheckoutSuites.begin();
    if (index == std::ssize(suite::kCheckoutSuites)) {
      throw InputError(fmt::format("{} is built in; leave --suite-dir out", *found));
    }
    const int level = static_cast<int>(index) + 1;
    for (const auto& [id, file] : ListCheckout(selection.suite_dir, level)) {
      all[id] = suite::FileProblem(id, file.path, {{"without_dropout", true}});
      all[id].name = file.name;
    }
    return all;
  }
};

std::vector<std::string> SuiteNames() {
  std::set<std::string> names(suite::kCheckoutSuites.begin(), suite::kCheckoutSuites.end());
  for (const auto& entry : std::filesystem::directory_iterator(
           ResourcePath("kernelbench/python/sce_torch/catalogues"))) {
    if (entry.path().extension() == ".toml") names.insert(entry.path().stem().string());
  }
  return {names.begin(), names.end()};
}

bool ProblemSelection::IsOfFiles() const {
  return suite.empty() || suite == kWorkloadsSuite || suite == kPassesSuite;
}

ProblemSelection WithWorkloadsAsSuite(ProblemSelection selection) {
  const auto found = std::ranges::find_if(selection.files, HasWorkloads);
  if (selection.backward) {
    if (selection.files.size() != 1 || !selection.suite.empty() || found != selection.files.end() ||
        selection.frozen_weights) {
      throw InputError(
          "--backward takes one --problem file of fixed sizes, and no --frozen-weights");
    }
    return {.suite = std::string(kPassesSuite),
            .suite_dir = selection.files[0],
            .problems = selection.problems};
  }
  if (found == selection.files.end() || !selection.suite.empty()) return selection;
  if (selection.files.size() > 1) {
    throw InputError(fmt::format(
        "{}: each of its workloads or bands of sizes is a problem, so give it a run of its own",
        found->string()));
  }
  selection.suite = kWorkloadsSuite;
  selection.suite_dir = *found;
  selection.files.clear();
  return selection;
}

ProblemStream::ProblemStream(const ProblemSelection& selection)
    : state_(std::make_unique<State>()) {
  if (selection.suite.empty() == selection.files.empty()) {
    throw InputError("give either --suite NAME or --problem FILE");
  }
  if (selection.suite.empty() && !(selection.suite_dir.empty() && selection.problems.empty())) {
    throw InputError("--suite-dir and --problems go with --suite, not with --problem");
  }
  state_->selection = selection;
  state_->listing = suite::Choose(state_->Available(), selection.problems);
  std::vector<std::string> specs;
  for (const Problem& problem : state_->listing) {
    specs.push_back(problem.spec);
    if (state_->NeedsComparing(problem.id)) specs.push_back(state_->catalogue[problem.id].spec);
    if (state_->NeedsSmallShape(problem.id)) {
      specs.push_back(suite::CatalogueSpec(state_->selection.suite, problem.id, "small"));
    }
  }
  state_->exporter.emplace(suite::ExportRequest(specs));
  if (selection.suite != kPassesSuite || !selection.problems.empty()) return;
  std::vector<Problem> passes;
  while (std::optional<Problem> pass = Next()) passes.push_back(*std::move(pass));
  if (!MayRecomputingPay(passes)) passes.resize(2);
  state_->listing.resize(passes.size());
  state_->loaded.assign(passes.begin(), passes.end());
}

ProblemStream::~ProblemStream() = default;

const std::vector<Problem>& ProblemStream::listing() const { return state_->listing; }

std::optional<Problem> ProblemStream::Next() {
  if (!state_->loaded.empty()) {
    Problem problem = std::move(state_->loaded.front());
    state_->loaded.pop_front();
    return problem;
  }
  if (!state_->exporter) return std::nullopt;
  suite::Exporter& exporter = *state_->exporter;
  Problem problem = state_->listing[state_->next++];
  suite::FillFromLine(problem, exporter.ReadLine());
  if (state_->NeedsComparing(problem.id)) {
    const std::shared_ptr<const Graph> listed = suite::GraphOf(exporter.ReadLine());
    if (listed && problem.graph && FirstDifference(*listed, *problem.graph).empty()) {
      problem.family = state_->catalogue[problem.id].family;
    }
  }
  if (state_->NeedsSmallShape(problem.id)) {
    const nlohmann::json line = exporter.ReadLine();
    if (!problem.family.empty()) {
      problem.small_graph = suite::GraphOf(line);
      problem.small_spec = suite::CatalogueSpec(state_->selection.suite, problem.id, "small");
    }
  }
  // All bands of a problem stand behind one interface, and a pass says how its results lie.
  problem.row_major_results = state_->selection.suite == kPassesSuite ||
                              (problem.graph && !problem.graph->ranges.symbols.empty());
  if (problem.family.empty()) problem.family = problem.graph ? FamilyOf(*problem.graph) : "fused";
  for (std::shared_ptr<const Graph>* graph : {&problem.graph, &problem.small_graph}) {
    if (*graph == nullptr || !state_->selection.frozen_weights) continue;
    *graph = std::make_shared<const Graph>(WithFrozenWeights(**graph));
  }
  if (state_->next == state_->listing.size()) state_->exporter.reset();
  return problem;
}

std::vector<Problem> LoadProblems(const ProblemSelection& selection) {
  ProblemStream stream(selection);
  std::vector<Problem> problems;
  while (std::optional<Problem> problem = stream.Next()) problems.push_back(std::move(*problem));
  return problems;
}

Problem LoadProblemFile(const std::filesystem::path& file, int workload) {
  ProblemSelection selection = WithWorkloadsAsSuite({.files = {file}});
  if (selection.files.empty()) {
    selection.problems = std::to_string(workload);
  } else if (workload != 1) {
    throw InputError(fmt::format("{}: has no workloads; leave --workload out", file.string()));
  }
  Problem problem = LoadProblems(selection).at(0);
  if (!problem.graph) throw InputError(problem.error);
  return problem;
}

}  // namespace sce
