#include "optimize/rework.h"

#include <fmt/format.h>

#include "agents/llm/replies.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "optimize/triton_knobs.h"

namespace sce {
namespace {

std::string DescribeRejection(const Verdict& verdict) {
  return fmt::format("It is wrong: {}: {}", NameOf(verdict.reason), verdict.detail);
}

}  // namespace

std::optional<std::string> Reworker::Ask(const std::string& text, const std::string& findings) {
  if (client_ == nullptr) return std::nullopt;
  const llm::Answer answer = client_->Ask(
      {fmt::format("rework{}", ++questions_), 1,
       findings.starts_with("It is wrong") ? "revisor" : "translator",
       client_->prompts().Render(
           "rework", {{"reference", subject_.problem}, {"kernel", text}, {"findings", findings}})});
  if (answer.status != llm::Answer::kReplied) return std::nullopt;
  auto source = llm::ReadSource(answer.text, text, subject_.IsCuda() ? "__global__" : "def ");
  if (auto* reworked = std::get_if<std::string>(&source)) return std::move(*reworked);
  LogInfo("the model's reply is of no use: {}", std::get<llm::Unusable>(source).why);
  return std::nullopt;
}

void Reworker::Mend() {
  std::optional<std::string> text;
  const auto inspect = [&] {
    if (!text) return;
    try {
      log_.Open(inspector_.Inspect(
          log_.NextName(),
          {*text, subject_.Extension(), "Repaired by a language model.", Submission::kModel}));
      text_ = *text;
      author_ = Submission::kModel;
    } catch (const InputError& error) {  // It changed the interface.
      LogInfo("the model's repair is of no use: {}", Printable(error.what()));
    }
  };
  EvaluateAndRepair(inspect, [&](int attempt) {
    const KernelVersion& last = log_.versions().back();
    if (!last.rejected || !MayRepair(attempt)) return false;
    std::string findings = DescribeRejection(last.evaluation.verdict);
    for (const auto& [sizes, verdict] : last.other_sizes) {
      if (!verdict.accepted()) findings = DescribeRejection(verdict) + ", at " + sizes;
    }
    text = Ask(text_, findings);
    return true;
  });
}

bool Reworker::MayRepair(int attempt) const {
  return client_ != nullptr && attempt <= client_->options().repair_tries;
}

void Reworker::TuneTriton(int rounds, int tries) {
  tries_ = tries;
  RunEpochs(*this, rounds, 1);
}

bool Reworker::GoesOnTo(Round /*round*/) { return log_.StoppedBy().empty(); }

// The model rewrites the best of the round's settings, so those are timed first.
bool Reworker::Breed(Round /*round*/) {
  const Assessment assessment = log_.Best()->assessment;
  least_ms_ = log_.Best()->time_ms;
  fastest_.reset();
  int left = tries_;
  for (const auto& [text, change] : TritonVariants(text_, assessment.bottleneck)) {
    if (left == 0 || !tried_.insert(text).second) continue;
    --left;
    Enter({text, ".py", change + ".", author_});
  }
  rewrite_ = Ask(fastest_ ? fastest_->text : text_, ToString(assessment));
  return true;
}

void Reworker::Evaluate() {
  if (rewrite_) {
    verdict_ = Enter({*rewrite_, ".py", "Rewritten by a language model.", Submission::kModel});
  }
}

bool Reworker::Repair(int attempt) {
  if (!rewrite_ || verdict_.accepted() || !MayRepair(attempt)) return false;
  rewrite_ = Ask(*rewrite_, DescribeRejection(verdict_));
  return rewrite_.has_value();
}

void Reworker::Select() {
  const std::string name = log_.NextName();
  log_.Close(fastest_ ? std::optional(inspector_.Inspect(name, *fastest_)) : std::nullopt);
  if (!fastest_ || log_.Best()->name != name) return;
  text_ = fastest_->text;
  author_ = fastest_->author;
}

Verdict Reworker::Enter(const Submission& submission) {
  Evaluation judged;
  try {
    judged = inspector_.Try(submission.text, submission.author);
  } catch (const InputError& error) {
    judged.verdict = {Reason::kBadInterface, error.what()};
  }
  const double time_ms = judged.measurement ? judged.measurement->candidate.median_ms : 0;
  LogInfo("{} {}", submission.change,
          time_ms > 0 ? fmt::format("{:.4g} ms", time_ms) : NameOf(judged.verdict.reason).data());
  if (time_ms > 0 && time_ms < least_ms_) {
    least_ms_ = time_ms;
    fastest_ = submission;
  }
  return judged.verdict;
}

}  // namespace sce
