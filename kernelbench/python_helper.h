// Small jobs that need PyTorch, each in a process of its own. Thread-safe.
#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "base/subprocess.h"

namespace sce {

// A program or library that was built with sce: beside the running program, or, for a program that
// only links sce, beside its files. Throws EnvironmentError.
std::filesystem::path FindHelper(const std::string& name);

// Runs a module of sce_torch, in the user's environment, which a problem's code may read.
SubprocessOptions PythonModule(const std::string& module);

// Runs a module that ends in sce_torch.helper.serve. It loads while the caller does other work.
class PythonHelper {
 public:
  explicit PythonHelper(const std::string& module)
      : module_(module), child_(PythonModule(module)) {}

  // Only once. Throws InputError with the message of its ProblemError, and EnvironmentError if it
  // fails otherwise.
  nlohmann::json Ask(const nlohmann::json& request, double timeout_s = 600);

 private:
  std::string module_;
  Subprocess child_;
};

nlohmann::json AskPython(const std::string& module, const nlohmann::json& request,
                         double timeout_s = 600);

}  // namespace sce
