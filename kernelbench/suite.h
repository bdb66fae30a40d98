// Chooses problems and exports their graphs, in Python processes that run beside the caller.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernelbench/problem.h"

namespace sce {

// Either `suite` or `files` is set.
struct ProblemSelection {
  std::string suite;                         // --suite
  std::filesystem::path suite_dir;           // --suite-dir; empty for the built-in catalogue.
  std::string problems;                      // --problems, such as "1,23,50-55"; empty for all.
  std::vector<std::filesystem::path> files;  // --problem
  bool with_small_shapes = false;            // Also fill Problem::small_spec and small_graph.
  bool frozen_weights = false;               // --frozen-weights
  bool backward = false;                     // --backward

  // Whether the problems come from the user's own files, and from no catalogue or checkout.
  bool IsOfFiles() const;
};

// The built-in catalogues, and the levels of KernelBench that only a checkout can supply.
std::vector<std::string> SuiteNames();

// Turns a file with many workloads, or with passes, into a suite of them. Throws InputError.
ProblemSelection WithWorkloadsAsSuite(ProblemSelection selection);

// The numbers in "1,23,50-55", ascending and each once. Throws InputError.
std::vector<int> ParseProblemIds(std::string_view text);

// Yields the problems in order, each as soon as it is exported. For one thread at a time.
// Destroying it stops the export.
class ProblemStream {
 public:
  // Returns before PyTorch is loaded. Throws InputError for an unknown suite, folder or problem
  // number, and EnvironmentError if Python cannot be started.
  explicit ProblemStream(const ProblemSelection& selection);
  ~ProblemStream();

  // The id, name and spec of every problem that Next() will yield.
  const std::vector<Problem>& listing() const;

  // Blocks. Empty after the last problem. One that cannot be loaded is yielded with its `error`.
  // Throws EnvironmentError if PyTorch is missing.
  std::optional<Problem> Next();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Everything that a ProblemStream yields.
std::vector<Problem> LoadProblems(const ProblemSelection& selection);

// Throws InputError if the file cannot be used. `workload` chooses among several in one file.
Problem LoadProblemFile(const std::filesystem::path& file, int workload = 1);

}  // namespace sce
