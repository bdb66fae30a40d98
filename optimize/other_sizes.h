// A subject's problem at other values of its scalars.
#pragma once

#include <filesystem>
#include <string>
#include <variant>
#include <vector>

#include "kernelbench/problem.h"
#include "optimize/subject.h"
#include "strategy/schedule/program_plan.h"

namespace sce {

struct Resized {
  std::vector<double> values;
  std::string label;  // Such as "M=257, N=223".
  Problem problem;
};

// Small and ragged, then one past the tuned sizes, then all ones: those that the reference runs on.
// Their files go to `folder`.
std::vector<Resized> OtherSizes(const Subject& subject, const std::filesystem::path& folder);

// Plain kernels that take the subject's scalars at run time, in their order, on any GPU and at any
// alignment.
struct GeneralProgram {
  ProgramPlan plan;
  SizeRanges ranges;

  // For Bind.
  std::vector<int64_t> SymbolValuesOf(const std::vector<double>& scalars) const;
};

// Or why there are none.
std::variant<GeneralProgram, std::string> GeneralKernels(const Subject& subject);

}  // namespace sce
