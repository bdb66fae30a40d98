// A judge that answers each question once. Every search that makes a kernel gets the same time and
// verdict for it, so arms differ by their choices and not by the timer's noise.
#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "agents/messages.pb.h"
#include "base/line_file.h"
#include "judge/judge.h"

namespace sce::ablate {

// Remembers Screen and Verify, and passes the rest on. Thread-safe. `judge` must outlive it.
class SharedJudge : public Judge {
 public:
  // `memo` keeps the answers for later processes. Throws InputError if a line of it is damaged.
  SharedJudge(Judge& judge, const std::filesystem::path& memo);

  std::vector<Screening> Screen(const JudgeTask& task, std::span<const Executable> batch,
                                double best_ms) override;
  Verdict Verify(const JudgeTask& task, const Executable& executable) override;

  DeviceInfo Device() override { return judge_.Device(); }
  void Prefetch(const JudgeTask& task) override { judge_.Prefetch(task); }
  Measurement Measure(const JudgeTask& task, const Executable& executable) override {
    return judge_.Measure(task, executable);
  }
  std::vector<InjectedFault> InjectFaults(const JudgeTask& task,
                                          const Executable& executable) override {
    return judge_.InjectFaults(task, executable);
  }
  std::vector<std::string> Flags(const JudgeTask& task) override { return judge_.Flags(task); }
  Evaluation Evaluate(const JudgeTask& task, const CandidateFile& candidate) override {
    return judge_.Evaluate(task, candidate);
  }
  void Exclusively(const std::function<void()>& work) override { judge_.Exclusively(work); }
  PhaseTimes Finish(const JudgeTask& task) override { return judge_.Finish(task); }

 private:
  using Ask = std::function<std::vector<Screening>(std::span<const Executable>)>;

  std::vector<Screening> Answer(std::string_view stage, const JudgeTask& task,
                                std::span<const Executable> batch, const Ask& ask);
  std::optional<Screening> Recall(const std::string& key);
  void Remember(const std::string& key, std::string_view stage, const Screening& answer);

  Judge& judge_;
  LineFile lines_;
  std::mutex asking_;  // Held while the judge works, so that two searches never ask the same.
  std::mutex mutex_;   // Guards answers_.
  std::map<std::string, pb::Evaluation> answers_;
};

}  // namespace sce::ablate
