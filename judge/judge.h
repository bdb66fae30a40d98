// Decides whether a generated kernel is right, and how fast it is beside PyTorch.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "judge/verdict.h"
#include "strategy/codegen/executable.h"
#include "strategy/schedule/target.h"

namespace sce {

// Why the CUDA driver offers no GPU number `ordinal`, or nothing if it does. It creates no
// context, and works on a machine with no driver.
std::optional<std::string> WhyNoGpu(int ordinal = 0);

// Measured on the device when the judge starts.
struct MeasuredCeilings {
  double read_bytes_per_s = 0;
  double write_bytes_per_s = 0;
  double copy_bytes_per_s = 0;  // Bytes read plus bytes written.
  double fp32_flops_per_s = 0;
  double tf32_flops_per_s = 0;
  double fp16_flops_per_s = 0;
  double peak_bytes_per_s = 0;  // Not measured: the memory's clock times its width.
};

struct DeviceInfo {
  std::string name;  // As the driver gives it.
  Target target;
  int64_t memory_bytes = 0;
  MeasuredCeilings ceilings;
  std::string torch_version;
};

// A problem as the judge needs it.
struct JudgeTask {
  std::string name;  // For the log.
  // What sce_torch.problem loads, as JSON. It selects the shape: on the CPU, pass the small one.
  std::string source_json;
  // "torch", "strict" or "tf32". A graph with no contraction is judged as strict in any case.
  std::string precision = "tf32";
  // The bytes that the output really depends on. A time that they cannot be read in is rejected.
  int64_t least_bytes = 0;
  bool frozen_weights = false;  // PyTorch's compiler may then freeze them too.
  bool tunes = false;  // Its file may name a torch_compile_mode, which takes long to compile.
};

// Someone else's kernel: a Python file with a ModelNew, a torch extension, or a .cu file with
// solve().
struct CandidateFile {
  std::filesystem::path file;
  std::string entry;                          // The class or function; empty to look for it.
  std::map<std::string, std::string> values;  // Of parameters that the problem does not name.
  std::vector<std::filesystem::path>
      includes;                    // Folders that it may read, include and import from.
  std::vector<std::string> flags;  // For nvcc.
  bool allow_library = false;
  bool allow_swallowed_nan = false;
  bool baselines = true;   // Off: only eager PyTorch is timed.
  int repeats = 1;         // Of the measurement.
  int compile_for_sm = 0;  // If set, it is only built and loaded.
  double build_timeout_s = 900;
  double call_timeout_s = 0;  // Zero derives it from the problem's size.
  int64_t memory_bytes = int64_t{16} << 30;
};

struct JudgeOptions {
  std::optional<int> gpu;          // Its ordinal. With none, the emulator's executables are judged.
  std::filesystem::path work_dir;  // Gets judge.log, with each request's phases and failures.
  std::filesystem::path cache_dir;  // Also for torch.compile. Empty stands for CacheDir()/judge.
  int compile_helpers = 4;          // Processes that prepare torch.compile on Prefetch.
  double timeout_s = 0;  // For one call of a candidate. Zero derives it from the problem's size.
  bool generated =
      true;  // Whether generated kernels are coming, so that their runner starts early.
};

// Thread-safe: the searches of several problems call it at once, and it serves one request at a
// time, in order of arrival. Requests keep no state that a later one needs. A candidate that
// faults or hangs gets a verdict and costs nothing else. Methods throw EnvironmentError only when
// PyTorch or the device cannot be used at all.
class Judge {
 public:
  // Returns at once; PyTorch starts in the background.
  static std::unique_ptr<Judge> Start(const JudgeOptions& options);
  virtual ~Judge() = default;

  // GPU only.
  virtual DeviceInfo Device() = 0;

  // Says that Measure will be called for `task`, so that its baselines can be compiled meanwhile.
  // Never blocks. Call it as early as possible, in the order that the problems will run.
  virtual void Prefetch(const JudgeTask& task) = 0;

  // Whether its baselines are still being compiled. Measure would then hold up other problems.
  virtual bool IsPreparing(const JudgeTask& /*task*/) { return false; }

  // One quick draw and a time for each; send a whole generation at once. A child that is clearly
  // slower than `best_ms` (zero for none) or than an earlier one of the batch is timed once.
  // Passing this proves too little to report a kernel.
  virtual std::vector<Screening> Screen(const JudgeTask& task, std::span<const Executable> batch,
                                        double best_ms = 0) = 0;

  // Every draw, against the float64 reference. It costs as much as screening about 30 children.
  virtual Verdict Verify(const JudgeTask& task, const Executable& executable) = 0;

  // A fresh time, interleaved with the baselines. GPU only.
  virtual Measurement Measure(const JudgeTask& task, const Executable& executable) = 0;

  // Judges copies of a verified kernel whose last tile is dropped on purpose. Empty if the
  // intact kernel could not be run.
  virtual std::vector<InjectedFault> InjectFaults(const JudgeTask& task,
                                                  const Executable& executable) = 0;

  // What makes a speed-up on this problem say little: "ignores_input" and "tiny_output".
  virtual std::vector<std::string> Flags(const JudgeTask& task) = 0;

  // Builds, checks and times a candidate file in a confined process. Throws InputError if the file
  // cannot be read or called on the problem, and EnvironmentError if it needs what is missing.
  virtual Evaluation Evaluate(const JudgeTask& task, const CandidateFile& candidate) = 0;

  // Runs `work` while no request uses the device.
  virtual void Exclusively(const std::function<void()>& work) { work(); }

  // Frees what is cached for `task`, and gives the time that its requests took.
  virtual PhaseTimes Finish(const JudgeTask& task) = 0;
};

}  // namespace sce
