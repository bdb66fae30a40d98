// The kernel and the reference that `sce optimize` is given.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "judge/judge.h"

namespace sce {

struct SolveParameter {
  std::string name;
  std::string type;    // As C++ spells it.
  int buffer = -1;     // For a pointer, its place among the graph's inputs and then outputs.
  int old_value = -1;  // For an output that is read too, the input that stands for what it held.
  std::string value;   // For a scalar, what it is tuned for.
  int scalar = -1;     // Its place in Subject::scalars, if it can be varied.
};

struct SubjectScalar {
  std::string name;
  double value;
  bool whole;
};

struct Subject {
  CandidateFile kernel;  // Its file is empty if there is none.
  std::string kernel_text;
  std::string problem;    // A file in KernelBench's format.
  std::string resizable;  // The same, with marks for the scalars.
  std::vector<SubjectScalar> scalars;
  std::vector<SolveParameter> parameters;  // Empty unless the result is to be a solve().

  bool IsCuda() const;
  bool IsTriton() const { return !IsCuda() && kernel_text.find("triton.jit") != std::string::npos; }
  std::string Extension() const { return IsCuda() ? ".cu" : ".py"; }
  // With one value for each scalar.
  std::string ProblemAt(std::span<const double> values) const;
};

// The text of a .cu or .py file of up to 4 MiB. Throws InputError.
std::string ReadKernelFile(const std::filesystem::path& file);

// With no reference, `problem` only gives the kernel tensors to run on. Throws InputError.
Subject ReadSubject(const CandidateFile& kernel, const std::filesystem::path& reference);

}  // namespace sce
