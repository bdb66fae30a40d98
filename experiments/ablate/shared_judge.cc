#include "experiments/ablate/shared_judge.h"

#include <utility>

#include "agents/evaluation.h"
#include "agents/json_lines.h"
#include "base/hash.h"

namespace sce::ablate {
namespace {

// Equal for equal plans, wherever the cache lies: it names each binary by a digest of its source.
std::string KeyOf(std::string_view stage, const JudgeTask& task, Executable executable) {
  for (Step& step : executable.steps) {
    if (auto* launch = std::get_if<Launch>(&step)) {
      launch->binary = launch->binary.parent_path().filename() / launch->binary.filename();
    }
  }
  return Digest(fmt::format("{}\n{}\n{}", stage, task.name, ToJson(executable)));
}

}  // namespace

SharedJudge::SharedJudge(Judge& judge, const std::filesystem::path& memo)
    : judge_(judge), lines_(memo) {
  for (const auto& answer : ParseMessageLines<pb::Evaluation>(lines_.TakeEarlier(), memo)) {
    answers_[answer.candidate()] = answer;
  }
}

std::vector<Screening> SharedJudge::Screen(const JudgeTask& task, std::span<const Executable> batch,
                                           double best_ms) {
  return Answer(kScreenStage, task, batch, [&](std::span<const Executable> unknown) {
    return judge_.Screen(task, unknown, best_ms);
  });
}

Verdict SharedJudge::Verify(const JudgeTask& task, const Executable& executable) {
  const Ask ask = [&](std::span<const Executable>) {
    return std::vector<Screening>{{judge_.Verify(task, executable)}};
  };
  return Answer(kVerifyStage, task, {&executable, 1}, ask).front().verdict;
}

std::vector<Screening> SharedJudge::Answer(std::string_view stage, const JudgeTask& task,
                                           std::span<const Executable> batch, const Ask& ask) {
  std::vector<std::string> keys;
  for (const Executable& executable : batch) keys.push_back(KeyOf(stage, task, executable));
  std::vector<Screening> answers(batch.size());
  const auto recall_all = [&] {
    std::vector<size_t> missing;
    for (size_t i = 0; i < keys.size(); ++i) {
      std::optional<Screening> known = Recall(keys[i]);
      if (known) answers[i] = std::move(*known);
      if (!known) missing.push_back(i);
    }
    return missing;
  };
  if (recall_all().empty()) return answers;

  const std::lock_guard turn(asking_);
  const std::vector<size_t> missing = recall_all();
  if (missing.empty()) return answers;
  std::vector<Executable> unknown;
  for (const size_t i : missing) unknown.push_back(batch[i]);
  const std::vector<Screening> fresh = ask(unknown);
  for (size_t i = 0; i < missing.size(); ++i) {
    answers[missing[i]] = fresh.at(i);
    Remember(keys[missing[i]], stage, fresh[i]);
  }
  return answers;
}

std::optional<Screening> SharedJudge::Recall(const std::string& key) {
  const std::lock_guard lock(mutex_);
  const auto found = answers_.find(key);
  if (found == answers_.end()) return std::nullopt;
  const pb::Evaluation& known = found->second;
  return Screening{.verdict = {.reason = ParseReason(known.outcome()).value_or(Reason::kUndecided),
                               .detail = known.detail(),
                               .draws = {known.draws().begin(), known.draws().end()},
                               .notes = {known.notes().begin(), known.notes().end()},
                               .relative_error = known.relative_error(),
                               .limit = known.limit()},
                   .latency_ms = known.latency_ms(),
                   .calls = known.calls(),
                   .step_ms = {known.region_ms().begin(), known.region_ms().end()}};
}

void SharedJudge::Remember(const std::string& key, std::string_view stage,
                           const Screening& answer) {
  if (answer.verdict.reason == Reason::kUndecided) return;  // It says nothing about the kernel.
  pb::Evaluation line;
  line.set_candidate(key);
  line.set_stage(std::string(stage));
  SetVerdict(answer.verdict, line);
  line.set_latency_ms(answer.latency_ms);
  line.set_calls(answer.calls);
  line.mutable_region_ms()->Assign(answer.step_ms.begin(), answer.step_ms.end());
  lines_.Append(MessageLine(line));
  const std::lock_guard lock(mutex_);
  answers_[key] = std::move(line);
}

}  // namespace sce::ablate
