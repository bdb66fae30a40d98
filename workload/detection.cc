#include "workload/detection.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/paths.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "workload/nccl.h"

namespace sce::workload {
namespace {

// Empty if the tool does not succeed.
std::string OutputOf(const std::vector<std::string>& argv) try {
  constexpr double kTimeoutS = 20;
  const ProcessResult result = RunProcess({.argv = argv}, DeadlineIn(kTimeoutS));
  return result.status.ok() ? std::string(Trim(result.output)) : "";
} catch (const EnvironmentError&) {
  return "";
}

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string FindCudaHome() {
  const std::filesystem::path nvcc = FindProgram("nvcc").value_or("");
  for (const std::filesystem::path& home : std::vector<std::filesystem::path>{
           Variable("CUDA_HOME"), weakly_canonical(nvcc).parent_path().parent_path(),
           "/usr/local/cuda"}) {
    if (!home.empty() && FindProgram((home / "bin/nvcc").string())) return home;
  }
  return "";
}

// NCCL_HOME; else the first that has the device API; else the first.
std::string FindNcclHome(const std::string& cuda_home) {
  if (NcclIn(Variable("NCCL_HOME"))) return Variable("NCCL_HOME");
  std::string first;
  const auto suits = [&](const std::string& home) {
    const std::optional<Nccl> nccl = NcclIn(home);
    if (nccl && first.empty()) first = home;
    return nccl && nccl->HasDeviceApi();
  };
  std::vector<std::string> homes;
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator("/usr/local", missing)) {
    if (entry.path().filename().string().starts_with("nccl")) homes.push_back(entry.path());
  }
  std::ranges::sort(homes, std::greater<>());
  homes.insert(homes.end(), {cuda_home, "/usr/local", "/usr"});
  if (const auto home = std::ranges::find_if(homes, suits); home != homes.end()) return *home;
  for (const std::string& python : {std::string("python3"), PythonExecutable().string()}) {
    const std::string wheel = OutputOf({python, ResourcePath("workload/nccl_wheel.py")});
    if (suits(wheel)) return wheel;
  }
  return first;
}

void DetectMpi(Site& site) {
  site.mpirun = FindProgram(site.mpirun).value_or(site.mpirun);
  // Open MPI and MPICH both know -show.
  const std::string command = OutputOf({MpiTool(site, "mpicc"), "-show"});
  for (const std::string_view word : Split(command, ' ')) {
    if (word.starts_with("-L") && site.mpi_lib.empty()) site.mpi_lib = word.substr(2);
    if (!word.starts_with("-I")) continue;
    (site.mpi_include.empty() ? site.mpi_include : site.mpi_include_openmpi) = word.substr(2);
  }
}

void DetectGpus(Site& site) {
  const std::string lines =
      OutputOf({"nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"});
  if (lines.empty() || lines.front() < '1' || lines.front() > '9') return;
  const std::vector<std::string_view> gpus = Split(lines, '\n');
  site.gpu_arch = "sm_" + ReplaceAll(std::string(Trim(gpus.front())), ".", "");
  site.gpu_count = site.gpus_per_node = site.default_np = static_cast<int>(gpus.size());
}

}  // namespace

Site DetectSite() {
  Site site;
  site.cuda_home = FindCudaHome();
  site.nccl_home = FindNcclHome(site.cuda_home);
  DetectMpi(site);
  DetectGpus(site);
  return site;
}

bool HasOpenMpi(const Site& site) {
  const std::string version = OutputOf({site.mpirun, "--version"});
  return version.find("Open MPI") != std::string::npos ||
         version.find("OpenRTE") != std::string::npos;
}

std::string MpiTool(const Site& site, const std::string& name) {
  const std::filesystem::path beside = std::filesystem::path(site.mpirun).parent_path() / name;
  return FindProgram(beside.string()).value_or(name);
}

}  // namespace sce::workload
