// Checks, times, profiles and diagnoses one version of a kernel, and writes its folder.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "agents/candidate.h"
#include "agents/task.h"
#include "optimize/other_sizes.h"
#include "optimize/version_log.h"

namespace sce {

struct Submission {
  enum Author : uint8_t {
    kUser,   // It may call libraries, and be wrong at other sizes.
    kModel,  // Its host code may run only in confinement, and so is not profiled.
    kSce,
  };
  std::string text;
  std::string extension;
  std::string change;
  Author author = kSce;
  // What it was made from, if anything. Without a GPU, that is what is judged.
  const Candidate* candidate = nullptr;
  const GeneralProgram* general = nullptr;
  bool only_tuned_sizes = false;
};

// What it is given must outlive it. Methods throw EnvironmentError if a tool fails.
class Inspector {
 public:
  struct Settings {
    std::filesystem::path folder;
    std::optional<int> gpu;
    bool profile;
    bool baselines;
  };

  Inspector(const Subject& subject, const Task& task, const std::vector<Resized>& other_sizes,
            Judge& judge, Settings settings)
      : subject_(subject),
        task_(task),
        other_sizes_(other_sizes),
        judge_(judge),
        settings_(std::move(settings)) {}

  KernelVersion Inspect(const std::string& name, const Submission& submission);

  // The judge's word on a file like the subject's own, with nothing written or profiled.
  Evaluation Try(const std::string& text, Submission::Author author);

 private:
  CandidateFile FileFor(const std::filesystem::path& path, const Submission& submission) const;
  Evaluation WithoutGpu(CandidateFile file, const Submission& submission);
  std::vector<SizeCheck> CheckOtherSizes(CandidateFile file, const Submission& submission);

  const Subject& subject_;
  const Task& task_;
  const std::vector<Resized>& other_sizes_;
  Judge& judge_;
  const Settings settings_;
};

// Registers and spills by nvcc; empty if it is missing or fails.
std::vector<LaunchProfile> CompilerFigures(const CandidateFile& file, const Target& target);

}  // namespace sce
