// A cache entry is the files KEY.cu, KEY.ptx, KEY.cubin (or KEY.so), KEY.log and KEY.sum. Each
// appears by rename. The last is a checksum of the others, and an entry that fails it is rebuilt.
#include "strategy/codegen/compiler.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <atomic>
#include <condition_variable>
#include <fstream>
#include <future>
#include <mutex>
#include <optional>
#include <set>
#include <thread>

#include "base/cache_trim.h"
#include "base/error.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/paths.h"
#include "strategy/codegen/assembly.h"
#include "strategy/codegen/device_headers.h"
#include "strategy/codegen/host_compiler.h"
#include "strategy/codegen/nvrtc_pool.h"
#include "strategy/codegen/written_source.h"

namespace sce {
namespace codegen {

// Made at its first use, so that a run needs only the compiler that it uses.
template <class Tool>
class LazyTool {
 public:
  Tool& Get() {
    const std::lock_guard lock(mutex_);
    if (!tool_) tool_.emplace();
    return *tool_;
  }

 private:
  std::mutex mutex_;
  std::optional<Tool> tool_;
};

// The keys that some thread is looking up or compiling.
class BusyKeys {
 public:
  class Claim {
   public:
    Claim(BusyKeys& owner, std::string key) : owner_(owner), key_(std::move(key)) {
      std::unique_lock lock(owner_.mutex_);
      owner_.released_.wait(lock, [&] { return owner_.keys_.insert(key_).second; });
    }
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim() {
      const std::lock_guard lock(owner_.mutex_);
      owner_.keys_.erase(key_);
      owner_.released_.notify_all();
    }

   private:
    BusyKeys& owner_;
    std::string key_;
  };

 private:
  std::mutex mutex_;
  std::condition_variable released_;
  std::set<std::string> keys_;
};

}  // namespace codegen

namespace {

// Keys spread evenly over 256 folders, so this keeps the cache near 2 GiB.
constexpr int64_t kCacheFolderBytes = int64_t{8} << 20;

// Empty if a file cannot be read.
std::string ChecksumOf(const CompiledKernel& kernel, const std::filesystem::path& log) {
  constexpr int64_t kMostFileBytes = int64_t{1} << 30;
  uint64_t sum = 0;
  try {
    for (const std::filesystem::path* file : {&kernel.binary, &kernel.source, &kernel.ptx, &log}) {
      if (!file->empty()) sum = StableHash(ReadFile(*file, kMostFileBytes), sum);
    }
  } catch (const InputError&) {
    return "";
  }
  return fmt::format("{:016x}\n", sum);
}

bool IsWholeEntry(const CompiledKernel& kernel, const std::filesystem::path& log,
                  const std::filesystem::path& sum) {
  std::string stored;
  std::getline(std::ifstream(sum), stored);
  return !stored.empty() && stored + "\n" == ChecksumOf(kernel, log);
}

bool BuildCubin(NvrtcPool& nvrtc, const std::vector<std::string>& flags, CompiledKernel& kernel) {
  const NvrtcOutput output = nvrtc.Compile({kernel.source, kernel.ptx, kernel.binary, flags});
  kernel.log = output.log;
  return output.ok;
}

bool BuildSharedObject(const HostCompiler& compiler, const std::vector<std::string>& flags,
                       CompiledKernel& kernel) {
  const TempDir folder;
  const std::filesystem::path output = folder.path() / "kernel.so";
  const ProcessResult result = compiler.Compile(kernel.source, flags, output);
  kernel.log = result.error_output;
  if (!result.status.ok()) {
    kernel.log += result.timed_out ? "the host compiler timed out"
                                   : "the host compiler ended with " + result.status.ToString();
    return false;
  }
  WriteFileAtomically(kernel.binary, ReadFile(output));
  return true;
}

}  // namespace

struct Compiler::State {
  std::filesystem::path cache_dir;
  DeviceHeaders headers;
  codegen::LazyTool<NvrtcPool> nvrtc;
  codegen::LazyTool<HostCompiler> host;
  codegen::BusyKeys busy;
};

Compiler::Compiler(std::filesystem::path cache_dir) : state_(std::make_unique<State>()) {
  state_->cache_dir =
      std::filesystem::absolute(cache_dir.empty() ? CacheDir() / "kernels" : std::move(cache_dir));
}

Compiler::~Compiler() = default;

std::variant<CompiledKernel, CompileFailure> Compiler::Compile(const KernelSource& source,
                                                               const Target& target,
                                                               Backend backend) {
  const bool emulate = backend == Backend::kEmulator;
  std::string text =
      state_->headers.Inline(source.text, {.emulate = emulate, .line_markers = true});
  if (emulate)
    text += fmt::format("namespace sce::generated {{ SCE_EMULATOR_ENTRY({}) }}\n", source.entry);
  const std::vector<std::string> flags =
      emulate ? HostCompiler::FlagsFor(target) : state_->nvrtc.Get().library().FlagsFor(target);
  const Toolchain& toolchain =
      emulate ? state_->host.Get().toolchain() : state_->nvrtc.Get().library().toolchain();
  const std::string key =
      Digest(fmt::format("{}\n{}\n{}", toolchain.version, fmt::join(flags, " "), text));
  const auto file = [&](const char* extension) {
    return state_->cache_dir / key.substr(0, 2) / (key + extension);
  };

  CompiledKernel kernel{.binary = file(emulate ? ".so" : ".cubin"),
                        .source = file(".cu"),
                        .ptx = emulate ? "" : file(".ptx")};
  const codegen::BusyKeys::Claim claim(state_->busy, key);
  kernel.cached = IsWholeEntry(kernel, file(".log"), file(".sum"));
  if (kernel.cached) {
    kernel.log = ReadFile(file(".log"));
    std::error_code read_only;
    std::filesystem::last_write_time(file(".log"), std::filesystem::file_time_type::clock::now(),
                                     read_only);
  } else {
    TrimCacheFolder(kernel.source.parent_path(), kCacheFolderBytes);
    WriteFileAtomically(kernel.source, text);
    const bool built = emulate ? BuildSharedObject(state_->host.Get(), flags, kernel)
                               : BuildCubin(state_->nvrtc.Get(), flags, kernel);
    if (!built) {
      ThrowIfOutOfSpace(kernel.log);
      return CompileFailure{fmt::format("{}\nsource: {}", kernel.log, kernel.source.string())};
    }
    WriteFileAtomically(file(".log"), kernel.log);
    WriteFileAtomically(file(".sum"), ChecksumOf(kernel, file(".log")));
  }
  kernel.resources = ParseResources(kernel.log);
  return kernel;
}

std::variant<CompiledProgram, CompileFailure> Compiler::Compile(const ProgramPlan& plan,
                                                                Backend backend) {
  if (backend == Backend::kEmulator && plan.realised.HasWrittenRegion()) {
    return CompileFailure{"error: CUDA that a language model wrote is run only on a GPU"};
  }
  std::vector<KernelSource> sources;
  for (const RegionPlan& region : plan.regions) {
    for (const KernelPlan& kernel : region.kernels)
      sources.push_back(EmitKernel(kernel, plan.program.buffers));
  }
  std::vector<std::variant<CompiledKernel, CompileFailure>> outcomes(sources.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < sources.size(); i = next++)
      outcomes[i] = Compile(sources[i], plan.target, backend);
  };
  // A whole model has far more kernels than a generation has children.
  constexpr size_t kKernelsPerThread = 8;
  std::vector<std::future<void>> helpers(std::min<size_t>(sources.size() / kKernelsPerThread,
                                                          std::thread::hardware_concurrency() / 2));
  for (std::future<void>& helper : helpers) helper = std::async(std::launch::async, work);
  work();
  for (std::future<void>& helper : helpers) helper.get();

  CompiledProgram program{.executable = Assemble(plan, sources)};
  auto outcome = outcomes.begin();
  for (const RegionPlan& region : plan.regions) {
    std::vector<CompiledKernel>& kernels = program.kernels.emplace_back();
    while (kernels.size() < region.kernels.size()) {
      if (auto* failure = std::get_if<CompileFailure>(&*outcome)) return std::move(*failure);
      const KernelSource& source = sources[outcome - outcomes.begin()];
      const bool is_written = region.kernels[kernels.size()].written.has_value();
      kernels.push_back(std::get<CompiledKernel>(std::move(*outcome++)));
      try {
        if (is_written)
          CheckEntry(source.entry, source.buffers.size(), ReadFile(kernels.back().ptx));
      } catch (const Malformed& error) {
        return CompileFailure{fmt::format("error: {}", error.what())};
      }
    }
  }
  auto step = program.executable.steps.begin();
  for (const bool preparing : {true, false}) {
    for (size_t region = 0; region < plan.regions.size(); ++region) {
      for (size_t i = 0; i < program.kernels[region].size(); ++i) {
        if (plan.regions[region].kernels[i].prepares != preparing) continue;
        while (!std::holds_alternative<Launch>(*step)) ++step;
        auto& launch = std::get<Launch>(*step++);
        launch.binary = program.kernels[region][i].binary;
        launch.resources = program.kernels[region][i].resources;
      }
    }
  }
  return program;
}

Toolchain FindToolchain(Backend backend) {
  return backend == Backend::kCuda ? Nvrtc().toolchain() : HostCompiler().toolchain();
}

}  // namespace sce
