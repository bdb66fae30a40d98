// What the runner process does with a candidate: map the arena, and make one call on it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "judge/verdict.h"
#include "strategy/codegen/executable.h"

namespace sce::runner {

struct ArenaAddress {
  int64_t bytes = 0;
  int fd = -1;                  // On the CPU.
  std::vector<uint8_t> handle;  // On a GPU, for CUDA IPC.
};

// Launches that follow each other with no PyTorch step between them.
struct Call {
  std::vector<int> launches;     // Among the steps of the executable that was loaded.
  std::vector<int64_t> offsets;  // Of each buffer in the arena.
  bool first = true;  // Whether they start the executable: L2 is flushed and kZeroed is cleared.
  bool time_steps = false;
};

// All zero on the CPU.
struct CallTime {
  double total_ms = 0;
  std::vector<double> step_ms;  // For each launch; zero unless asked for.
  bool exposed = false;         // The device had to wait for the host.
};

// The candidate's failure. After a fatal one the process is of no more use.
class Failure : public std::runtime_error {
 public:
  Failure(Reason reason, const std::string& detail, bool fatal)
      : std::runtime_error(detail), reason_(reason), fatal_(fatal) {}
  Reason reason() const { return reason_; }
  bool fatal() const { return fatal_; }

 private:
  Reason reason_;
  bool fatal_;
};

// Not thread-safe. It lives as long as its process, which is what frees the device's resources.
class Backend {
 public:
  virtual ~Backend() = default;
  virtual void Attach(const ArenaAddress& arena) = 0;
  virtual void Detach() = 0;
  // It has only launches, and takes the place of the last one.
  virtual void Load(Executable executable) = 0;
  // Returns when all work has ended, or never if the candidate hangs. Throws Failure.
  virtual CallTime Run(const Call& call) = 0;
};

// The judge gives these, so that candidates and baselines start from the same state.
struct GpuSettings {
  int ordinal = 0;
  std::filesystem::path settle_cubin;
  int settle_blocks = 0;
  int settle_threads = 0;
  int64_t flush_bytes = 0;
  int64_t cycles_per_us = 0;
};

std::unique_ptr<Backend> NewGpuBackend(const GpuSettings& settings);
std::unique_ptr<Backend> NewEmulatorBackend();

// Runs each executable's launches with an allocation for each buffer, so that a sanitizer knows the
// bounds: on small values, and then, unless `once`, on values that send kernels down their wide
// paths. Throws Failure.
void RunOnSeparateBuffers(int ordinal, const std::vector<Executable>& executables, bool once);

}  // namespace sce::runner
