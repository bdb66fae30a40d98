// What `sce doctor` finds out, and how it is shown.
#pragma once

#include <string>
#include <vector>

namespace sce::doctor {

// Which of today's commands a gap stops.
enum class Need {
  kAlways,     // `sce run`, on any device.
  kCpuRuns,    // Checking kernels without a GPU.
  kGpuRuns,    // Measuring kernels.
  kForeign,    // Building .cu candidates, and the sanitizer.
  kProfiles,   // Reading the GPU's counters.
  kModels,     // Hosted language models.
  kWorkloads,  // Whole MPI and NCCL programs.
  kSlurm,      // Running on a cluster.
};

struct Finding {
  std::string id;  // Stable: scripts read it from the JSON.
  Need need = Need::kAlways;
  bool ok = false;
  std::string detail;  // The version found, or what is wrong. Never a key.
  std::string fix;     // Empty if ok.
};

struct Readiness {
  bool cpu = false;  // `sce run --device cpu` works.
  bool gpu = false;  // `sce run --device cuda:0` works.
};

Readiness Assess(const std::vector<Finding>& findings);

std::string FormatText(const std::vector<Finding>& findings);
std::string FormatJson(const std::vector<Finding>& findings);

}  // namespace sce::doctor
