#include "optimize/optimize.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>

#include "agents/evaluation.h"
#include "base/files.h"
#include "base/log.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "export/export.h"
#include "optimize/drop_in.h"
#include "optimize/rework.h"
#include "optimize/without_reference.h"
#include "rag/project.h"
#include "run/machine.h"
#include "run/profiler.h"
#include "run/results.h"
#include "run/run_resources.h"
#include "run/solve.h"

namespace sce {
namespace {

// The techniques that `genes` has and `earlier` lacks, and the other way round.
std::string ChangeBetween(const ProgramGenes& earlier, const ProgramGenes& genes) {
  const auto lacking = [](const ProgramGenes& from, const ProgramGenes& in) {
    std::vector<std::string> names;
    for (size_t i = 0; i < from.regions.size(); ++i) {
      for (const auto& technique : from.regions[i].genes) {
        if (i < in.regions.size() && std::ranges::count(in.regions[i].genes, technique) != 0)
          continue;
        names.push_back(ToString(Genes{technique}));
      }
    }
    for (const std::string& idea : from.free_text) {
      if (std::ranges::count(in.free_text, idea) == 0) names.push_back(idea);
    }
    return fmt::to_string(fmt::join(names, ", "));
  };
  if (earlier.regions.empty())
    return "Built anew from the reference, with " + StrategyText(genes) + ".";
  const std::string added = lacking(genes, earlier);
  const std::string dropped = lacking(earlier, genes);
  return fmt::format("Adds {}. Drops {}.", added.empty() ? "nothing" : added,
                     dropped.empty() ? "nothing" : dropped);
}

class Optimizer {
 public:
  Optimizer(const OptimizeRequest& request, const std::filesystem::path& reference, Judge& judge,
            llm::Client* client)
      : request_(request),
        config_(request.run.config),
        judge_(judge),
        client_(client),
        subject_(ReadSubject(request.kernel, reference)),
        other_sizes_(NeededSizes()),
        device_(OpenDevice(config_, judge)),
        task_(TaskOf(WriteProblem())),
        inspector_(subject_, task_, other_sizes_, judge,
                   {request.out, GpuOf(config_), request.profile, config_.baselines}),
        log_(config_.search.epochs) {}

  OptimizeOutcome Run() {
    Reworker reworker(subject_, inspector_, log_, client_);
    if (!subject_.kernel_text.empty()) {
      log_.Open(inspector_.Inspect("v0", {subject_.kernel_text, subject_.Extension(),
                                          "The kernel as it was given.", Submission::kUser}));
      reworker.Mend();
    }
    if (subject_.IsTriton() && log_.Best() != nullptr) {
      if (log_.Best()->time_ms == 0) log_.Stop(task_.measured() ? "cannot_run" : "no_gpu");
      reworker.TuneTriton(config_.search.epochs, config_.search.population);
    } else {
      ChooseWhatStandsBehind();
      if (log_.StoppedBy().empty() || log_.Best() == nullptr) Evolve();
    }
    const KernelVersion* best = log_.Best();
    std::vector<NcuKernel> eager;
    if (best != nullptr && !best->kernels.empty())
      eager = Profile(EagerPyTorch(), task_.judged, GpuOf(config_).value(), judge_);
    return {best != nullptr ? ExitCode::kDone : ExitCode::kFailed,
            WriteFinalReports(log_, task_, eager, request_.out)};
  }

 private:
  // The emulator checks at the first of the other sizes, unless the user chose the sizes.
  bool EmulatesSmaller() const { return !GpuOf(config_) && subject_.kernel.values.empty(); }

  // Apart from that, only a solve() is called at them.
  std::vector<Resized> NeededSizes() const {
    if (subject_.parameters.empty() && !EmulatesSmaller()) return {};
    return OtherSizes(subject_, scratch_.path());
  }

  Task TaskOf(const Problem& problem) const {
    Task task = MakeTask(problem, config_.precision, device_.name, device_.hardware);
    task.project = ProjectId(config_.project, GivenFile().empty() ? "." : GivenFile());
    return task;
  }

  const std::filesystem::path& GivenFile() const {
    return request_.kernel.file.empty() ? request_.reference : request_.kernel.file;
  }

  Problem WriteProblem() {
    const std::filesystem::path file = absolute(request_.out / "ref.py");
    WriteFileAtomically(file, subject_.problem);
    Problem problem = LoadProblemFile(file);
    problem.name = GivenFile().stem().string();
    problem.row_major_results = true;
    if (problem.name.empty()) problem.name = "kernel";
    // A check at sizes that are all one would say next to nothing.
    if (EmulatesSmaller() && !other_sizes_.empty() &&
        std::ranges::any_of(other_sizes_[0].values, [](double value) { return value != 1; })) {
      problem.small_spec = other_sizes_[0].problem.spec;
      problem.small_graph = other_sizes_[0].problem.graph;
    }
    const std::vector<std::string> fallbacks = FallbackOps(Partition(*problem.graph));
    drop_in_ = !subject_.parameters.empty() && fallbacks.empty();
    if (!subject_.parameters.empty() && !drop_in_) {
      LogWarning("PyTorch must run {}, so the new versions are ModelNew files",
                 fmt::join(fallbacks, ", "));
    }
    return problem;
  }

  // For the calls that a tuned kernel cannot take. If there is no right kernel yet, it is the
  // first.
  void ChooseWhatStandsBehind() {
    if (!drop_in_) return;
    const KernelVersion* first = subject_.kernel_text.empty() ? nullptr : log_.versions().data();
    const bool standing = first != nullptr && !first->rejected && first->RightAtOtherSizes();
    behind_.original = standing;
    if (standing && task_.measured()) return;
    auto general = GeneralKernels(subject_);
    if (const auto* why_not = std::get_if<std::string>(&general)) {
      LogWarning("sce has no kernel of its own for other sizes, since {}", *why_not);
      return;
    }
    general_ = std::get<GeneralProgram>(std::move(general));
    behind_ = {.general = &general_};
    if (log_.Best() != nullptr && !task_.measured()) return;
    log_.Open(inspector_.Inspect(log_.NextName(),
                                 {DropInSource(subject_, behind_), ".cu",
                                  "Plain kernels for any size, written from the reference.",
                                  Submission::kSce, nullptr, &general_}));
    if (log_.versions().back().rejected) behind_ = {};
  }

  // A round is an epoch of the search that `sce run` does, and leaves the same files in search/.
  void Evolve() {
    RunRequest request = request_.run;
    request.selection.files = {absolute(request_.out / "ref.py")};
    History history(config_.history);
    const RunDirectory directory(request_.out / "search");
    directory.Begin(request, history.LastId());
    Results results(directory.results(), request, {task_.problem.id});
    results.SetDevice(device_.name, device_.hardware, device_.versions);
    const RunResources resources(config_, directory, history, judge_, client_);
    const auto deadline = DeadlineIn(config_.time_limit_s);
    const SearchHooks hooks{
        .out_of_time =
            [&] { return config_.time_limit_s > 0 && std::chrono::steady_clock::now() > deadline; },
        .steer =
            [&](const Evolution& /*evolution*/, pb::Guidance& guidance) {
              if (log_.Best() != nullptr) Steer(log_.Best()->assessment, guidance);
            },
        .goes_on =
            [&](const Candidate* winner) {
              CloseRound(winner);
              return log_.StoppedBy().empty();
            }};
    const ProblemResult result =
        Solve(task_, {request, directory, resources.search(), history}, hooks);
    results.Add(result);
    if (log_.RoundsDone() == 0)
      CloseRound(result.lineage.empty() ? nullptr : &result.lineage.back());
    log_.Stop(result.stopped_by);
  }

  void CloseRound(const Candidate* winner) {
    if (winner == nullptr || winner->id == published_) return log_.Close(std::nullopt);
    Submission submission{.extension = ".py",
                          .change = ChangeBetween(published_genes_, winner->genes()),
                          .candidate = winner};
    published_ = winner->id;
    published_genes_ = winner->genes();
    if (winner->written && winner->written->triton) {
      submission.text = winner->written->source;
      submission.author = Submission::kModel;
    } else if (const ProgramSource program = SourceOf(*winner->plan, winner->written.get());
               drop_in_) {
      DropIn parts = behind_;
      parts.tuned = &program;
      parts.tuned_program = winner->written ? nullptr : &winner->plan->program;
      submission.text =
          AsComment(DescribeOtherSizes(parts) + "\n" + BuildAdvice(program.target), "//") +
          DropInSource(subject_, parts);
      submission.extension = ".cu";
      // NVRTC has not seen what it may hide behind #ifndef __CUDACC_RTC__.
      if (winner->written) submission.author = Submission::kModel;
      submission.general = behind_.general;
      submission.only_tuned_sizes = !behind_.original && behind_.general == nullptr;
    } else {
      const PythonFile file =
          AsPython({Bands{{task_.problem, program, "sce_kernel",
                           "Generated by sce for " + program.target.name + "."}}},
                   false)[0];
      if (!file.refusal.empty()) throw InputError(file.refusal);
      submission.text = file.text;
    }
    log_.Close(inspector_.Inspect(log_.NextName(), submission));
  }

  const OptimizeRequest& request_;
  const Config& config_;
  Judge& judge_;
  llm::Client* const client_;
  const TempDir scratch_{"sce-optimize"};
  const Subject subject_;
  const std::vector<Resized> other_sizes_;
  const RunDevice device_;
  bool drop_in_ = false;  // Whether new versions are a solve(), and not a ModelNew.
  const Task task_;
  Inspector inspector_;
  VersionLog log_;
  GeneralProgram general_;
  DropIn behind_;
  std::string published_;  // The candidate of the last version.
  ProgramGenes published_genes_;
};

}  // namespace

OptimizeOutcome Optimize(const OptimizeRequest& request, Judge& judge) {
  std::optional<llm::Client> client;
  if (request.run.config.llm.enabled()) client.emplace(request.run.config.llm, request.out);
  std::filesystem::path reference = request.reference;
  if (reference.empty()) {
    if (!client) return DiagnoseOnly(request, judge);
    reference = DraftReference(request, *client);
    if (!request.trust_draft) {
      return NeedsReference(fmt::format("A reference runs unconfined, so read it first. Then go on "
                                        "with --ref {} and another --out.",
                                        reference.string()),
                            nullptr);
    }
  }
  return Optimizer(request, reference, judge, client ? &*client : nullptr).Run();
}

}  // namespace sce
