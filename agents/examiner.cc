#include "agents/examiner.h"

#include <fmt/core.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "agents/alignment.h"
#include "agents/delegation.h"
#include "agents/evaluation.h"
#include "agents/triton_kernel.h"
#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "strategy/schedule/resolve.h"
#include "strategy/schedule/strategy_proto.h"

namespace sce {

Examiner::Examiner(const Task& task, Translator& translator, Judge& judge, Journal& journal,
                   CostModel& model, Population& population, int worker)
    : task_(task),
      translator_(translator),
      judge_(judge),
      journal_(journal),
      model_(model),
      population_(population),
      worker_(worker),
      earlier_(journal.Earlier(task.problem.id)) {}

bool Examiner::WasReached(Round round) const {
  return std::ranges::any_of(earlier_, [&](const pb::Evaluation& line) {
    // Workers run side by side, so how far one has come says nothing of another.
    const bool of_peer = worker_ != 0 && line.worker() != 0 && line.worker() != worker_ &&
                         line.epoch() == round.epoch;
    return !of_peer && RoundOf(line) >= round;
  });
}

bool Examiner::WasBegunAlone(int epoch) const {
  return std::ranges::any_of(earlier_, [&](const pb::Evaluation& line) {
    return line.worker() == 0 && RoundOf(line) == Round{epoch, 1};
  });
}

size_t Examiner::Recall(Round round) {
  size_t bred = 0;
  for (const pb::Evaluation& evaluation : earlier_) {
    if (RoundOf(evaluation) != round) continue;
    if (evaluation.stage() == kReplyStage) refused_.insert(evaluation.candidate());
    if (evaluation.stage() != kScreenStage) {
      population_.Amend(evaluation);
      continue;
    }
    auto planned = DraftOf(evaluation);
    auto* draft = std::get_if<Draft>(&planned);
    if (draft == nullptr || draft->id != evaluation.candidate()) {
      LogWarning("{}: candidate {} now gives another kernel, so its earlier result is not used",
                 task_.judged.name, evaluation.candidate());
      continue;
    }
    draft->origin = evaluation.origin();
    draft->parents.assign(evaluation.parents().begin(), evaluation.parents().end());
    draft->repairs.assign(evaluation.repairs().begin(), evaluation.repairs().end());
    if (draft->origin != kRepairOrigin && draft->origin != kDelegationOrigin &&
        draft->origin != kPlainOrigin && !draft->from_model())
      ++bred;
    Admit(std::move(*draft), evaluation);
  }
  return bred;
}

std::variant<Draft, Refusal> Examiner::DraftOf(const pb::Evaluation& screening) {
  ProgramGenes genes = FromProto(screening.genes());
  if (screening.language().empty()) return translator_.Plan(genes);
  return translator_.Adopt({.claimed = std::move(genes)},
                           {screening.source(), screening.language() == "triton"});
}

void Examiner::Screen(const std::vector<Draft>& drafts, Round round) {
  if (drafts.size() == 1 && drafts[0].written && drafts[0].written->triton) {
    ScreenTriton(drafts[0], round);
    return;
  }
  const std::vector<Application> applications = translator_.Apply(drafts);
  std::vector<Executable> batch;
  for (const Application& application : applications) {
    const auto* compiled = std::get_if<CompiledProgram>(&application.compilation);
    if (compiled != nullptr && task_.measured()) batch.push_back(compiled->executable);
  }
  const Candidate* leader = population_.Leader();
  std::vector<Screening> screenings;
  if (!batch.empty()) {
    screenings = judge_.Screen(task_.judged, batch, leader != nullptr ? leader->time_ms() : 0);
  }

  size_t next = 0;
  for (size_t i = 0; i < drafts.size(); ++i) {
    const Draft& draft = drafts[i];
    pb::Evaluation evaluation = BeginScreening(draft, round);
    SetApplication(draft, applications[i], evaluation);
    if (evaluation.outcome() == kCompiledOutcome && draft.IsNative()) {
      CostProfile profile = draft.profile;
      CopyResources(evaluation, profile);
      evaluation.set_estimate_ms(model_.EstimateMs(profile, task_.hardware));
    }
    if (evaluation.outcome() == kCompiledOutcome && task_.measured()) {
      SetScreening(draft, screenings.at(next++), evaluation);
    }
    Record(evaluation);
    Admit(draft, evaluation);
  }
}

pb::Evaluation Examiner::Probe(const Draft& draft) {
  const Application application = translator_.Apply({&draft, 1}).at(0);
  pb::Evaluation evaluation;
  SetApplication(draft, application, evaluation);
  if (const auto* compiled = std::get_if<CompiledProgram>(&application.compilation)) {
    SetScreening(draft, judge_.Screen(task_.judged, {&compiled->executable, 1}).at(0), evaluation);
  }
  LogDebug("{}: probe [{}]: {} {}, {} ms", task_.judged.name, ToString(draft.genes().partition),
           evaluation.outcome(), evaluation.detail(), evaluation.latency_ms());
  return evaluation;
}

void Examiner::ScreenTriton(const Draft& draft, Round round) {
  const Evaluation judged = EvaluateTriton(task_, draft.written->source, false, judge_);
  pb::Evaluation screening = BeginScreening(draft, round);
  SetVerdict(judged.verdict, screening);
  if (judged.verdict.accepted() && judged.measurement) {
    screening.set_latency_ms(judged.measurement->candidate.median_ms);
  }
  Record(screening);
  Admit(draft, screening);
  if (!judged.verdict.accepted() || !task_.problem.graph->ranges.symbols.empty()) return;
  pb::Evaluation verification = Begin(draft, kVerifyStage, round);
  SetVerdict(judged.verdict, verification);
  Record(verification);
  population_.Amend(verification);
}

std::vector<double> Examiner::Compare(const std::vector<const Candidate*>& candidates,
                                      Round round) {
  std::vector<double> times_ms;
  if (!task_.measured()) {
    for (const Candidate* candidate : candidates) times_ms.push_back(candidate->time_ms());
    return times_ms;
  }
  std::vector<pb::Evaluation> lines;
  for (const Candidate* candidate : candidates) {
    const auto last = std::find_if(earlier_.rbegin(), earlier_.rend(), [&](const auto& line) {
      return line.stage() == kCompareStage && RoundOf(line) == round &&
             line.candidate() == candidate->id;
    });
    if (last != earlier_.rend()) lines.push_back(*last);
  }
  if (lines.size() < candidates.size()) {  // A part of a comparison is of no use.
    lines.clear();
    for (const Screening& screening : TimeAgain(candidates)) {
      pb::Evaluation line = Begin(*candidates[lines.size()], kCompareStage, round);
      SetVerdict(screening.verdict, line);
      if (screening.verdict.accepted()) line.set_latency_ms(screening.latency_ms);
      line.set_calls(screening.calls);
      Record(line);
      lines.push_back(std::move(line));
    }
  }
  for (const pb::Evaluation& line : lines) {
    population_.Amend(line);
    times_ms.push_back(line.latency_ms());
  }
  return times_ms;
}

std::vector<Screening> Examiner::TimeAgain(const std::vector<const Candidate*>& candidates) {
  const auto in_triton = [](const Candidate* each) {
    return each->written && each->written->triton;
  };
  std::vector<Executable> batch;
  for (const Candidate* candidate : candidates) {
    if (!in_triton(candidate)) batch.push_back(ExecutableOf(*candidate));
  }
  std::vector<Screening> screenings = judge_.Screen(task_.judged, batch);
  for (size_t i = 0; i < candidates.size(); ++i) {
    if (!in_triton(candidates[i])) continue;
    const Evaluation judged = EvaluateTriton(task_, candidates[i]->written->source, false, judge_);
    const Timing timing = judged.measurement.value_or(Measurement()).candidate;
    screenings.insert(screenings.begin() + static_cast<ptrdiff_t>(i),
                      {judged.verdict, timing.median_ms, timing.calls});
  }
  return screenings;
}

void Examiner::TakeIn(const Population& island, const Examiner& its_examiner) {
  for (const Candidate& candidate : island.all()) {
    if (population_.Find(candidate.id) == nullptr) {
      Admit(candidate, candidate.screening, candidate.aligned);
    }
    // Two workers may have come upon one plan. What either holds against it stands.
    if (candidate.verification && population_.Find(candidate.id)->sound()) {
      population_.Amend(*candidate.verification);
    }
  }
  refused_.insert(its_examiner.refused_.begin(), its_examiner.refused_.end());
}

// Without a GPU, at those of the sizes that are small enough.
Verdict Examiner::VerifyOverRanges(const Candidate& candidate) {
  if (candidate.written)
    return {.reason = Reason::kUndecided,
            .detail = "a language model's kernel is for one size, and these sizes vary"};
  const Compilation compilation =
      translator_.Compile(*candidate.plan, task_.measured() ? Backend::kCuda : Backend::kEmulator);
  if (const auto* failure = std::get_if<CompileFailure>(&compilation)) {
    return {.reason = Reason::kNoModel, .detail = "it does not compile: " + FirstErrors(*failure)};
  }
  const Executable& executable = std::get<CompiledProgram>(compilation).executable;
  std::optional<Verdict> first;
  if (task_.measured()) first = judge_.Verify(task_.judged, executable);
  std::vector<std::string> checked;
  for (const auto& [sample, judged, can_be_emulated] : SizedTasks(task_)) {
    if (first && !first->accepted()) return *first;
    if (!task_.measured() && !can_be_emulated) continue;
    checked.push_back(sample.json);
    if (task_.measured() && checked.size() == 1) continue;  // Those are the hints.
    Verdict verdict = judge_.Verify(judged, Bind(executable, sample.values));
    judge_.Finish(judged);
    if (!verdict.accepted()) verdict.detail = fmt::format("at {}: {}", sample.json, verdict.detail);
    if (!first || !verdict.accepted()) first = verdict;
  }
  if (!first)
    return {.reason = Reason::kUndecided,
            .detail = "too large to emulate; check it on a GPU with `sce verify`"};
  if (first->accepted())
    first->notes.push_back(fmt::format("checked at {}", fmt::join(checked, ", ")));
  return *first;
}

Verdict Examiner::VerdictOn(const Candidate& candidate) {
  if (!task_.problem.graph->ranges.symbols.empty()) return VerifyOverRanges(candidate);
  if (candidate.written && candidate.written->triton) {
    return EvaluateTriton(task_, candidate.written->source, false, judge_).verdict;
  }
  if (task_.measured()) return judge_.Verify(task_.judged, ExecutableOf(candidate));
  if (candidate.IsNative()) return Emulate(candidate);
  return {.reason = Reason::kNoModel,
          .detail =
              "CUDA that a language model wrote is run only on a GPU; check it with `sce verify`"};
}

void Examiner::Align(const Candidate& candidate, const pb::Proposal& claims, Round round) {
  if (candidate.aligned) return;
  pb::Evaluation evaluation = Begin(candidate, kAlignStage, round);
  std::optional<CompiledKernel> kernel;
  if (candidate.written->triton) {
    evaluation.add_notes("there is no PTX to check the claims against");
  } else {
    kernel = CompiledOf(candidate).kernels.at(0).at(0);
  }
  const Alignment alignment =
      AlignClaims(claims, translator_.CutFor({}), kernel ? &*kernel : nullptr);
  evaluation.set_outcome(std::string(kAcceptedOutcome));
  evaluation.set_strategy(StrategyText(alignment.genes));
  *evaluation.mutable_genes() = ToProto(alignment.genes);
  evaluation.mutable_unconfirmed()->Assign(alignment.unconfirmed.begin(),
                                           alignment.unconfirmed.end());
  Record(evaluation);
  population_.Amend(evaluation);
}

void Examiner::Verify(const Candidate& candidate, Round round) {
  pb::Evaluation evaluation = Begin(candidate, kVerifyStage, round);
  SetVerdict(VerdictOn(candidate), evaluation);
  Record(evaluation);
  population_.Amend(evaluation);
}

void Examiner::RefuseReply(const std::string& key, const std::string& why, Round round) {
  if (!refused_.insert(key).second) return;
  pb::Evaluation evaluation = Begin(key, kReplyStage, round);
  evaluation.set_outcome("unusable");
  evaluation.set_detail(Printable(why));
  Record(evaluation);
}

void Examiner::Disqualify(const Candidate& candidate, const Verdict& verdict, Round round) {
  pb::Evaluation evaluation = Begin(candidate, kMeasureStage, round);
  SetVerdict(verdict, evaluation);
  Record(evaluation);
  population_.Amend(evaluation);
}

Executable Examiner::ExecutableOf(const Candidate& candidate) const {
  return CompiledOf(candidate).executable;
}

CompiledProgram Examiner::CompiledOf(const Candidate& candidate) const {
  Compilation compilation = translator_.Compile(candidate);
  if (const auto* failure = std::get_if<CompileFailure>(&compilation)) {
    throw EnvironmentError(fmt::format("{}: candidate {} compiled before, but now fails: {}",
                                       task_.judged.name, candidate.id, FirstErrors(*failure)));
  }
  return std::get<CompiledProgram>(std::move(compilation));
}

Verdict Examiner::Emulate(const Candidate& candidate) {
  const Problem& problem = task_.problem;
  const std::optional<JudgeTask> judged = EmulatedTask(task_);
  if (!judged) {
    return {.reason = Reason::kUndecided,
            .detail = fmt::format(
                "too large to emulate ({} MiB and {:.1f} GFLOP; the limits are {} and {:.1f}) and "
                "it has no small shape; check it on a GPU with `sce verify`",
                task_.work.LeastBytes() >> 20, task_.work.contraction_flops / 1e9,
                kMostEmulatedBytes >> 20, kMostEmulatedFlops / 1e9)};
  }
  const ProgramResolution resolution = problem.small_graph == nullptr
                                           ? *candidate.plan
                                           : Resolve(*problem.small_graph, candidate.genes(),
                                                     task_.hardware.target, task_.precision);
  if (const auto* refusal = std::get_if<Refusal>(&resolution)) {
    return {.reason = Reason::kNoModel, .detail = "no plan at the small shape: " + refusal->detail};
  }
  const ProgramPlan& plan = std::get<ProgramPlan>(resolution);
  const Compilation compilation = translator_.Compile(plan, Backend::kEmulator);
  if (const auto* failure = std::get_if<CompileFailure>(&compilation)) {
    return {.reason = Reason::kNoModel,
            .detail = "it does not compile for the emulator: " + FirstErrors(*failure)};
  }
  Verdict verdict = judge_.Verify(*judged, std::get<CompiledProgram>(compilation).executable);
  judge_.Finish(*judged);
  if (problem.small_graph != nullptr) verdict.notes.emplace_back("emulated at the small shape");
  if (plan.realised.regions != candidate.genes().regions) {
    verdict.notes.push_back("at the small shape the strategy became: " +
                            StrategyText(plan.realised));
  }
  return verdict;
}

pb::Evaluation Examiner::Begin(const std::string& id, std::string_view stage, Round round) const {
  pb::Evaluation evaluation;
  evaluation.set_problem(task_.problem.id);
  evaluation.set_name(task_.problem.name);
  evaluation.set_candidate(id);
  evaluation.set_stage(std::string(stage));
  evaluation.set_epoch(round.epoch);
  evaluation.set_generation(round.generation);
  evaluation.set_worker(worker_);
  return evaluation;
}

pb::Evaluation Examiner::Begin(const Draft& draft, std::string_view stage, Round round) const {
  pb::Evaluation evaluation = Begin(draft.id, stage, round);
  evaluation.set_strategy(StrategyText(draft.genes()));
  evaluation.set_origin(draft.origin);
  return evaluation;
}

pb::Evaluation Examiner::BeginScreening(const Draft& draft, Round round) const {
  pb::Evaluation evaluation = Begin(draft, kScreenStage, round);
  evaluation.mutable_parents()->Assign(draft.parents.begin(), draft.parents.end());
  evaluation.mutable_repairs()->Assign(draft.repairs.begin(), draft.repairs.end());
  *evaluation.mutable_genes() = ToProto(draft.genes());
  if (draft.written) {
    evaluation.set_source(draft.written->source);
    evaluation.set_language(draft.written->language());
  }
  return evaluation;
}

void Examiner::Record(const pb::Evaluation& evaluation) {
  // A full disk is no verdict. The sandbox's own limit on files is one.
  if (evaluation.outcome() != NameOf(Reason::kResourceLimit))
    ThrowIfOutOfSpace(evaluation.detail());
  journal_.Append(evaluation);
  if (evaluation.outcome() == kAcceptedOutcome || evaluation.outcome() == kCompiledOutcome) return;
  LogDebug("{}: {} of {} [{}]: {}: {}", task_.judged.name, evaluation.stage(),
           evaluation.candidate(), evaluation.strategy(), evaluation.outcome(),
           evaluation.detail());
}

void Examiner::Admit(Draft draft, const pb::Evaluation& screening, bool aligned) {
  if (!draft.written) CopyResources(screening, draft.profile);
  if (draft.IsNative() && !DelegatesToPyTorch(draft.genes()) && screening.latency_ms() > 0) {
    model_.Observe(draft.profile, task_.hardware, screening.latency_ms());
  }
  population_.Add({std::move(draft), screening, std::nullopt, aligned});
}

}  // namespace sce
