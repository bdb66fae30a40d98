// What `sce eval` and `sce optimize` share: how someone's kernel is built and called.
#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "judge/judge.h"

namespace sce {

// It and the declared `candidate` must outlive the command.
class CandidateOptions {
 public:
  void Declare(Command& command, CandidateFile& candidate);
  // Adds those that need reading first. Throws InputError.
  void ApplyTo(CandidateFile& candidate) const;

 private:
  std::vector<std::string> assignments_;
  std::string nvcc_flags_;
};

}  // namespace sce
