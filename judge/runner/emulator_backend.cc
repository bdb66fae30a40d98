#include <sys/mman.h>

#include <algorithm>
#include <span>
#include <system_error>

#include "judge/runner/backend.h"
#include "strategy/emulator/emulator.h"

namespace sce::runner {
namespace {

// The judge keeps the time, and ends this process.
constexpr double kNoTimeoutS = 1e7;

class EmulatorBackend : public Backend {
 public:
  void Attach(const ArenaAddress& arena) override {
    void* start = mmap(nullptr, arena.bytes, PROT_READ | PROT_WRITE, MAP_SHARED, arena.fd, 0);
    if (start == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
    arena_ = {static_cast<std::byte*>(start), static_cast<size_t>(arena.bytes)};
  }

  void Detach() override {
    munmap(arena_.data(), arena_.size());
    arena_ = {};
  }

  void Load(Executable executable) override { loaded_ = std::move(executable); }

  CallTime Run(const Call& call) override {
    Executable executable{.buffers = loaded_.buffers, .checks_indices = loaded_.checks_indices};
    for (const int step : call.launches) executable.steps.push_back(loaded_.steps.at(step));
    std::vector<std::span<std::byte>> memory;
    for (size_t i = 0; i < executable.buffers.size(); ++i) {
      Buffer& buffer = executable.buffers[i];
      memory.push_back(arena_.subspan(call.offsets[i], buffer.elements * SizeOf(buffer.type)));
      if (call.first && buffer.role == BufferRole::kZeroed) {
        std::ranges::fill(memory.back(), std::byte{0});
      }
      // Scratch must keep what the judge or an earlier step put there, as only outputs do.
      if (buffer.role != BufferRole::kInput) buffer.role = BufferRole::kOutput;
    }
    // Each call has another order of threads, so that a race gets a chance on every draw.
    const EmulationResult result =
        Emulate(executable, memory, {.seed = ++calls_ << 16, .timeout_s = kNoTimeoutS});
    if (result.status == EmulationStatus::kDone) {
      return {.step_ms = std::vector<double>(executable.steps.size())};
    }
    const bool fault = result.status == EmulationStatus::kFault;
    throw Failure(fault ? Reason::kFault : Reason::kNoModel, result.message, /*fatal=*/fault);
  }

 private:
  std::span<std::byte> arena_;
  Executable loaded_;
  uint64_t calls_ = 0;
};

}  // namespace

std::unique_ptr<Backend> NewEmulatorBackend() { return std::make_unique<EmulatorBackend>(); }

}  // namespace sce::runner
