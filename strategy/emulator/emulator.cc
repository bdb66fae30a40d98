#include "strategy/emulator/emulator.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <cstring>
#include <deque>
#include <stdexcept>

#include "strategy/emulator/machine.h"

namespace sce {
namespace emulator {
namespace {

// The device's copy of each buffer.
class DeviceMemory {
 public:
  DeviceMemory(const std::vector<Buffer>& buffers, std::span<const std::span<std::byte>> host)
      : buffers_(buffers), host_(host) {
    for (size_t i = 0; i < buffers.size(); ++i) {
      const Buffer& buffer = buffers[i];
      const GuardedMemory& memory = memories_.emplace_back(buffer.elements * SizeOf(buffer.type));
      const bool given = buffer.role == BufferRole::kInput || buffer.role == BufferRole::kOutput;
      if (given && !HostHas(i))
        throw std::logic_error("the emulator was given too few bytes for buffer " + buffer.name);
      if (given) Upload(i);
      if (buffer.role == BufferRole::kPrepared && buffer.overwrites >= 0) {
        std::memcpy(memory.data(), memories_[buffer.overwrites].data(), memory.bytes());
      } else if (buffer.role == BufferRole::kZeroed || buffer.role == BufferRole::kPrepared) {
        std::memset(memory.data(), 0, memory.bytes());
      }
    }
  }

  bool HostHas(size_t id) const {
    return id < host_.size() && std::ssize(host_[id]) >= memories_.at(id).bytes();
  }

  void Upload(size_t id) {
    if (HostHas(id) && !host_[id].empty())
      std::memcpy(memories_[id].data(), host_[id].data(), memories_[id].bytes());
  }

  void DownloadAll() {
    for (size_t id = 0; id < buffers_.size(); ++id) {
      if (buffers_[id].role == BufferRole::kInput || !HostHas(id) || host_[id].empty()) continue;
      std::memcpy(host_[id].data(), memories_[id].data(), memories_[id].bytes());
    }
  }

  GlobalBuffer At(int id) { return {&buffers_.at(id), &memories_.at(id)}; }

  // What a kernel that wrote through plain pointers has spoiled, or "".
  std::string Damage(int id) const {
    const GuardedMemory& memory = memories_[id];
    if (!memory.BandsIntact()) return "it wrote outside buffer " + buffers_[id].name;
    const bool changed = buffers_[id].role == BufferRole::kInput && memory.bytes() > 0 &&
                         std::memcmp(memory.data(), host_[id].data(), memory.bytes()) != 0;
    return changed ? "it changed the input " + buffers_[id].name : "";
  }

 private:
  const std::vector<Buffer>& buffers_;
  std::span<const std::span<std::byte>> host_;
  std::deque<GuardedMemory> memories_;
};

EmulationResult RunLaunch(const Launch& launch, DeviceMemory& memory, uint64_t seed,
                          Machine::Clock::time_point deadline) {
  if (launch.blocks < 1 || launch.threads < 1 || launch.threads > 1024 ||
      launch.cluster_blocks < 1 || launch.blocks % launch.cluster_blocks != 0 ||
      launch.shared_bytes < 0) {
    return {EmulationStatus::kFault,
            fmt::format("{} blocks of {} threads in clusters of {} cannot be launched",
                        launch.blocks, launch.threads, launch.cluster_blocks)};
  }
  // A function that is declared for the GPU and has no host model is an undefined symbol.
  const std::unique_ptr<void, int (*)(void*)> library(
      dlopen(launch.binary.c_str(), RTLD_NOW | RTLD_LOCAL), dlclose);
  void* entry = library ? dlsym(library.get(), "sce_emulator_entry") : nullptr;
  if (entry == nullptr)
    return {EmulationStatus::kUnverified, fmt::format("cannot be loaded: {}", dlerror())};

  std::vector<GlobalBuffer> buffers;
  buffers.reserve(launch.buffers.size());
  for (const int id : launch.buffers) buffers.push_back(memory.At(id));
  EmulationResult result =
      Machine(launch, reinterpret_cast<emulation::Entry>(entry), std::move(buffers), seed)
          .Run(deadline);
  for (const int id : launch.buffers) {
    if (result.status != EmulationStatus::kDone) break;
    if (std::string damage = memory.Damage(id); !damage.empty())
      result = {EmulationStatus::kFault, damage};
  }
  return result;
}

EmulationResult RunFallback(const FallbackRegion& step, DeviceMemory& memory,
                            const EmulatorOptions& options) {
  if (!options.run_fallback) return {EmulationStatus::kUnverified, step.op + " runs in PyTorch"};
  memory.DownloadAll();
  options.run_fallback(step);
  for (const int id : step.writes) memory.Upload(id);
  return {};
}

}  // namespace
}  // namespace emulator

EmulationResult Emulate(const Executable& executable, std::span<const std::span<std::byte>> buffers,
                        const EmulatorOptions& options) {
  using Clock = emulator::Machine::Clock;
  const auto deadline = Clock::now() + std::chrono::duration_cast<Clock::duration>(
                                           std::chrono::duration<double>(options.timeout_s));
  emulator::DeviceMemory memory(executable.buffers, buffers);
  EmulationResult result;
  for (size_t i = 0; i < executable.steps.size() && result.status == EmulationStatus::kDone; ++i) {
    if (const auto* launch = std::get_if<Launch>(&executable.steps[i])) {
      result = emulator::RunLaunch(*launch, memory, options.seed + i, deadline);
      if (!result.message.empty())
        result.message = fmt::format("step {} ({}): {}", i, launch->entry, result.message);
    } else {
      result =
          emulator::RunFallback(std::get<FallbackRegion>(executable.steps[i]), memory, options);
    }
  }
  memory.DownloadAll();
  return result;
}

}  // namespace sce
