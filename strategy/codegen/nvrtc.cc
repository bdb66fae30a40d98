#include "strategy/codegen/nvrtc.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <glob.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/files.h"
#include "base/paths.h"
#include "base/subprocess.h"
#include "base/text.h"

namespace sce {
namespace {

// Calls a function of NVRTC's C interface, all of which return 0 for success.
template <class... Args>
int CallNvrtc(void* library, const std::string& name, Args... args) {
  void* symbol = dlsym(library, name.c_str());
  if (symbol == nullptr)
    throw EnvironmentError("NVRTC lacks " + name + "; install CUDA 12 or later");
  return reinterpret_cast<int (*)(Args...)>(symbol)(args...);
}

std::string FetchOutput(void* library, void* program, const std::string& what) {
  size_t size = 0;
  if (CallNvrtc(library, "nvrtcGet" + what + "Size", program, &size) != 0) return "";
  std::string bytes(size, '\0');
  return CallNvrtc(library, "nvrtcGet" + what, program, bytes.data()) == 0 ? bytes : "";
}

// The files below `folder` that match `pattern`, the newest version first.
std::vector<std::filesystem::path> FilesMatching(const std::filesystem::path& folder,
                                                 std::string_view pattern) {
  std::string escaped;
  for (const char letter : folder.string()) {
    if (std::string_view("*?[\\").find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter;
  }
  glob_t matches{};
  glob(fmt::format("{}/{}", escaped, pattern).c_str(), 0, nullptr, &matches);
  std::vector<std::filesystem::path> paths(matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
  globfree(&matches);
  std::sort(paths.begin(), paths.end(),
            [](const auto& a, const auto& b) { return a.filename() > b.filename(); });
  return paths;
}

std::vector<std::filesystem::path> InstalledCopies() {
  std::vector<std::filesystem::path> paths;
  if (const char* named = std::getenv("SCE_NVRTC"); named != nullptr && *named != '\0')
    paths.emplace_back(named);
  const char* home = std::getenv("CUDA_HOME");
  for (const char* toolkit : {home, "/usr/local/cuda"}) {
    if (toolkit == nullptr) continue;
    for (const auto& path : FilesMatching(toolkit, "lib*/libnvrtc.so.[0-9][0-9]"))
      paths.push_back(path);
  }
  paths.insert(paths.end(), {"libnvrtc.so.13", "libnvrtc.so.12"});
  return paths;
}

std::vector<std::filesystem::path> WheelCopies() {
  std::vector<std::filesystem::path> paths;
  if (!FindProgram(PythonExecutable().string())) return paths;
  const ProcessResult folders = RunProcess(
      {.argv = {PythonExecutable().string(), "-c", "import sys; print(*sys.path, sep='\\n')"},
       .scrub_environment = true},
      DeadlineIn(30));
  for (const std::string_view folder : Split(folders.output, '\n')) {
    if (folder.empty()) continue;
    for (const auto& path : FilesMatching(folder, "nvidia/*/lib/libnvrtc.so.[0-9][0-9]"))
      paths.push_back(path);
  }
  return paths;
}

// The number that stands just before `unit`, or the largest if there are several.
int64_t NumberBefore(std::string_view log, std::string_view unit) {
  int64_t largest = 0;
  for (size_t at = log.find(unit); at != std::string_view::npos && at > 0;
       at = log.find(unit, at + 1)) {
    const size_t start = log.find_last_not_of("0123456789", at - 1) + 1;
    if (start < at)
      largest = std::max<int64_t>(largest, std::stoll(std::string(log.substr(start, at - start))));
  }
  return largest;
}

}  // namespace

Nvrtc::Nvrtc() {
  for (const auto& search : {InstalledCopies, WheelCopies}) {
    for (const std::filesystem::path& path : search()) {
      if (Open(path)) return;
    }
  }
  throw EnvironmentError(
      "NVRTC 12 or later was not found in SCE_NVRTC, CUDA_HOME, /usr/local/cuda, the library path "
      "or "
      "Python's packages; install the CUDA Toolkit, or run `pip install nvidia-cuda-nvrtc`");
}

bool Nvrtc::Open(const std::filesystem::path& path) {
  library_ = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* version = library_ != nullptr ? dlsym(library_, "nvrtcVersion") : nullptr;
  int major = 0;
  int minor = 0;
  if (version == nullptr || CallNvrtc(library_, "nvrtcVersion", &major, &minor) != 0 || major < 12)
    return false;
  Dl_info where{};
  dladdr(version, &where);
  version_ = major * 100 + minor;
  toolchain_ = {where.dli_fname, fmt::format("{}.{}", major, minor)};
  // NVRTC opens this by its bare name, which finds a copy off the loader's path only once loaded.
  const auto builtins =
      toolchain_.path.parent_path() / ("libnvrtc-builtins.so." + toolchain_.version);
  dlopen(builtins.c_str(), RTLD_NOW | RTLD_LOCAL);
  return true;
}

std::vector<std::string> Nvrtc::FlagsFor(const Target& target) const {
  const int needed = target.sm == 100 || target.sm == 120 ? 8 : 9;
  if (target.sm >= 100 && version_ < 1200 + needed) {
    throw EnvironmentError(
        fmt::format("{} is version {}, and {} needs 12.{} or later; point SCE_NVRTC at a newer one",
                    toolchain_.path.string(), toolchain_.version, target.name, needed));
  }
  std::vector<std::string> flags = {
      "--gpu-architecture=" + target.Architecture(), "--std=c++20", "--ptxas-options=-v",
      // Unlike nvcc, NVRTC takes a generic lambda inside another lambda for host code.
      "--device-as-default-execution-space",
      // A functor may define a value that only some configurations use.
      "--diag-suppress=177,550"};
  // From 12.9 on NVRTC keeps a cache of its own, and a hit there gives no assembler's report.
  if (version_ >= 1209) flags.emplace_back("--no-cache");
  return flags;
}

NvrtcOutput Nvrtc::Compile(const NvrtcJob& job) const {
  const std::string source = ReadFile(job.source);
  void* program = nullptr;
  const char* const* none = nullptr;
  if (CallNvrtc(library_, "nvrtcCreateProgram", &program, source.c_str(), "kernel.cu", 0, none,
                none) != 0) {
    throw EnvironmentError("NVRTC cannot create a program; the machine may be out of memory");
  }
  std::vector<const char*> options;
  options.reserve(job.flags.size());
  for (const std::string& flag : job.flags) options.push_back(flag.c_str());
  NvrtcOutput output;
  output.ok = CallNvrtc(library_, "nvrtcCompileProgram", program, static_cast<int>(options.size()),
                        options.data()) == 0;
  output.log = FetchOutput(library_, program, "ProgramLog");
  std::string ptx = FetchOutput(library_, program, "PTX");
  const std::string cubin = FetchOutput(library_, program, "CUBIN");
  CallNvrtc(library_, "nvrtcDestroyProgram", &program);
  for (std::string* text : {&output.log, &ptx}) std::erase(*text, '\0');
  if (output.ok) {
    WriteFileAtomically(job.ptx, ptx);
    WriteFileAtomically(job.cubin, cubin);
  }
  return output;
}

KernelResources ParseResources(std::string_view log) {
  return {.registers = static_cast<int>(NumberBefore(log, " registers")),
          .spill_bytes = NumberBefore(log, " bytes spill stores"),
          .stack_bytes = NumberBefore(log, " bytes stack frame")};
}

}  // namespace sce
