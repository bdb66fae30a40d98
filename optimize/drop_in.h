// A .cu file with the subject's own solve(), and sce's kernels behind it. Pure functions.
#pragma once

#include <string>

#include "optimize/other_sizes.h"
#include "optimize/subject.h"
#include "strategy/codegen/program_source.h"

namespace sce {

// A call goes to the first of these that takes it, and aborts with a message if none does.
struct DropIn {
  // For the tuned scalars, on aligned buffers that do not overlap. May be null.
  const ProgramSource* tuned = nullptr;
  const Program* tuned_program = nullptr;  // What `tuned` was made from, if that is known.
  bool original = false;                   // The subject's own kernel.
  const GeneralProgram* general = nullptr;
};

std::string DropInSource(const Subject& subject, const DropIn& parts);

// What happens at other sizes, in a sentence.
std::string DescribeOtherSizes(const DropIn& parts);

}  // namespace sce
