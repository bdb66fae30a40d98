#include "optimize/rework.h"

#include <fmt/format.h>

#include <set>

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

void Reworker::Repair() {
  for (int attempt = 0; client_ != nullptr && attempt < client_->options().repair_tries;
       ++attempt) {
    const KernelVersion& last = log_.versions().back();
    if (!last.rejected) return;
    std::string findings = DescribeRejection(last.evaluation.verdict);
    for (const auto& [sizes, verdict] : last.other_sizes) {
      if (!verdict.accepted()) findings = DescribeRejection(verdict) + ", at " + sizes;
    }
    const std::optional<std::string> text = Ask(text_, findings);
    if (!text) continue;
    try {
      log_.Open(inspector_.Inspect(
          log_.NextName(),
          {*text, subject_.Extension(), "Repaired by a language model.", Submission::kModel}));
    } catch (const InputError& error) {  // It changed the interface.
      LogInfo("the model's repair is of no use: {}", Printable(error.what()));
      continue;
    }
    text_ = *text;
    author_ = Submission::kModel;
  }
}

void Reworker::TuneTriton(int tries) {
  std::set<std::string> tried;
  while (log_.StoppedBy().empty()) {
    const Assessment assessment = log_.Best()->assessment;
    double least_ms = log_.Best()->time_ms;
    std::optional<Submission> fastest;
    const auto enter = [&](const Submission& submission) {
      Evaluation judged;
      try {
        judged = inspector_.Try(submission.text, submission.author);
      } catch (const InputError& error) {
        judged.verdict = {Reason::kBadInterface, error.what()};
      }
      const double time_ms = judged.measurement ? judged.measurement->candidate.median_ms : 0;
      LogInfo(
          "{} {}", submission.change,
          time_ms > 0 ? fmt::format("{:.4g} ms", time_ms) : NameOf(judged.verdict.reason).data());
      if (time_ms > 0 && time_ms < least_ms) {
        least_ms = time_ms;
        fastest = submission;
      }
      return judged.verdict;
    };
    int left = tries;
    for (const auto& [text, change] : TritonVariants(text_, assessment.bottleneck)) {
      if (left > 0 && tried.insert(text).second) {
        --left;
        enter({text, ".py", change + ".", author_});
      }
    }
    std::optional<std::string> text = Ask(fastest ? fastest->text : text_, ToString(assessment));
    for (int repairs = 0; text; ++repairs) {
      const Verdict verdict =
          enter({*text, ".py", "Rewritten by a language model.", Submission::kModel});
      if (verdict.accepted() || repairs == client_->options().repair_tries) break;
      text = Ask(*text, DescribeRejection(verdict));
    }

    const std::string name = log_.NextName();
    log_.Close(fastest ? std::optional(inspector_.Inspect(name, *fastest)) : std::nullopt);
    if (!fastest || log_.Best()->name != name) continue;
    text_ = fastest->text;
    author_ = fastest->author;
  }
}

}  // namespace sce
