// A strategy on its way from an idea to a judged kernel.
#pragma once

#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agents/messages.pb.h"
#include "agents/search_loop.h"
#include "roofline/profile.h"
#include "strategy/schedule/program_plan.h"

namespace sce {

inline Round RoundOf(const pb::Evaluation& evaluation) {
  return {evaluation.epoch(), evaluation.generation()};
}

// The values of pb::Evaluation's fields that the loop acts on.
inline constexpr std::string_view kScreenStage = "screen";
inline constexpr std::string_view kVerifyStage = "verify";
inline constexpr std::string_view kAlignStage = "align";
inline constexpr std::string_view kReplyStage = "reply";
inline constexpr std::string_view kMeasureStage = "measure";
inline constexpr std::string_view kAcceptedOutcome = "accepted";
inline constexpr std::string_view kCompiledOutcome = "compiled";
inline constexpr std::string_view kCompileFailedOutcome = "compile_failed";
inline constexpr std::string_view kRepairOrigin = "repair";
inline constexpr std::string_view kRecombinationOrigin = "recombination";
inline constexpr std::string_view kPlainOrigin = "plain";

// A kernel that a language model wrote: as written_kernel.h describes, or a Python file.
struct Written {
  std::string source;
  bool triton = false;

  bool operator==(const Written&) const = default;
  const char* language() const { return triton ? "triton" : "cuda"; }
};

// A strategy that has resolved to a plan, and has not been compiled.
struct Draft {
  std::string id;  // Equal for equal plans.
  std::shared_ptr<const ProgramPlan> plan;
  CostProfile profile;
  std::string origin;
  std::vector<std::string> parents;
  std::vector<std::string> repairs;
  // With these, `plan` and `profile` are only the nearest that the native translator comes.
  std::shared_ptr<const Written> written;
  ProgramGenes claimed;

  const ProgramGenes& genes() const { return written ? claimed : plan->realised; }
  // Whether the native translator made all of its kernels.
  bool IsNative() const { return !written && !genes().HasWrittenRegion(); }
  bool from_model() const { return origin.starts_with("llm_"); }
};

// A draft that has been screened. Its profile has the compiler's figures.
struct Candidate : Draft {
  pb::Evaluation screening;
  std::optional<pb::Evaluation> verification;
  bool aligned = false;  // A written kernel's claims have been checked.
  // What its draw spared it of the time that the same arithmetic has spent in wide kernels.
  double luck_ms = 0;

  Round born() const { return RoundOf(screening); }
  // Measured where there is a GPU, and else estimated. A written kernel has no estimate.
  double time_ms() const {
    if (screening.latency_ms() > 0) return screening.latency_ms();
    return IsNative() ? screening.estimate_ms() : std::numeric_limits<double>::infinity();
  }
  // What it is ranked by.
  double expected_ms() const { return time_ms() + luck_ms; }
  bool passed_screening() const {
    return screening.outcome() == kAcceptedOutcome || screening.outcome() == kCompiledOutcome;
  }
  bool verified() const { return verification && verification->outcome() == kAcceptedOutcome; }
  // Whether nothing is known against it. The judge may have been unable to say.
  bool sound() const {
    return passed_screening() &&
           (!verification || verified() || verification->outcome() == "no_model" ||
            verification->outcome() == "undecided");
  }
  const pb::Evaluation& latest() const { return verification ? *verification : screening; }
};

}  // namespace sce
