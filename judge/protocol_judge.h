// What the judges have in common that pass their requests on, in the JSON of judge_protocol.h.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "judge/judge.h"

namespace sce {

// Words the requests and reads the replies. A subclass delivers them.
class ProtocolJudge : public Judge {
 public:
  std::vector<Screening> Screen(const JudgeTask& task, std::span<const Executable> batch,
                                double best_ms) override;
  Verdict Verify(const JudgeTask& task, const Executable& executable) override;
  bool IsPreparing(const JudgeTask& task) override;
  Measurement Measure(const JudgeTask& task, const Executable& executable) override;
  std::vector<InjectedFault> InjectFaults(const JudgeTask& task,
                                          const Executable& executable) override;
  std::vector<std::string> Flags(const JudgeTask& task) override;
  Evaluation Evaluate(const JudgeTask& task, const CandidateFile& candidate) override;

 protected:
  nlohmann::json Request(const char* op, const JudgeTask& task,
                         std::span<const Executable> batch = {});

 private:
  // Waits for the reply.
  virtual nlohmann::json Ask(const JudgeTask& task, nlohmann::json request) = 0;
  // A path at which the other side can read `file`.
  virtual std::filesystem::path Share(const std::filesystem::path& file) { return file; }
};

}  // namespace sce
