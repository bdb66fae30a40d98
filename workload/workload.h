// A workload's folder: its seed, its settings, its evaluator and its runs.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "run/config.h"
#include "workload/settings.h"
#include "workload/site.h"

namespace sce::workload {

struct Workload {
  std::filesystem::path folder;  // Absolute.
  Settings settings;
  Config config;  // Only its language models count.
  Site site;
  std::string seed;
  bool uses_device_api = false;  // NCCL's.

  std::filesystem::path seed_file() const { return folder / settings.program; }
  std::filesystem::path evaluator() const { return folder / settings.evaluator; }
  // In lower case: ".cu", ".c", ".cc", ".cpp" or ".cxx".
  std::string extension() const;
  bool Mentions(std::string_view word) const { return seed.find(word) != std::string::npos; }
};

// Of up to 1 MiB. Throws InputError, also if it is empty or no C, C++ or CUDA file.
std::string ReadProgram(const std::filesystem::path& file);

// `name` is a folder, or one below ./workloads. Throws InputError.
Workload LoadWorkload(const std::filesystem::path& name, const Site& site,
                      const std::vector<Assignment>& overrides);

// Fills `folder`, which must be new or empty. An empty `evaluator` stands for the standard one.
// Throws InputError before it writes anything.
void CreateWorkload(const std::filesystem::path& folder, const std::filesystem::path& seed,
                    const std::filesystem::path& evaluator, const Site& site,
                    const std::vector<Assignment>& assignments);

}  // namespace sce::workload
