// results.json, kept whole on disk while a run goes on.
#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "base/error.h"
#include "roofline/ceilings.h"
#include "run/problem_result.h"
#include "run/run_request.h"

namespace sce {

// Thread-safe. Methods that change it replace the file, and throw EnvironmentError if they cannot.
class Results {
 public:
  // Keeps the finished problems of the file, if there is one. `problems` are all the run's numbers.
  Results(std::filesystem::path file, const RunRequest& request, std::vector<int> problems);
  ~Results();

  // Throws InputError if earlier problems of this run were timed on another model of GPU.
  void SetDevice(const std::string& name, const Hardware& hardware,
                 const std::map<std::string, std::string>& versions);
  void Add(const ProblemResult& result);

  std::set<int> Finished() const;
  ExitCode Outcome() const;
  std::string Json() const;
  // The closing table by family, and the problems that need a look.
  std::string Table() const;

 private:
  void Save();

  const std::filesystem::path file_;
  const std::vector<int> problems_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double earlier_wall_s_ = 0;
  mutable std::mutex mutex_;
  std::unique_ptr<RunJson> document_;
};

// What a run's kernels were planned for. Throws InputError.
Target TargetOf(const RunJson& results);

// Each problem's winning strategy in a results.json. Throws InputError.
std::vector<GivenStrategy> ReadWinners(const std::filesystem::path& file);

}  // namespace sce
