#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <map>
#include <memory>
#include <numeric>
#include <tuple>

#include "base/error.h"
#include "judge/cuda_driver.h"
#include "judge/runner/backend.h"
#include "runtime/launcher.h"

namespace sce::runner {
namespace {

constexpr size_t kMostLoadedModules = 1024;
// Several times what the host needs to queue a call.
constexpr int64_t kWaitUs = 100;
constexpr int64_t kWaitPerStepUs = 25;

// As in sce_judge/kernels.cu.
struct SettleArgs {
  int64_t threads;
  cuda::Address words;
  int64_t count;
  int64_t wait_cycles;
};
constexpr int64_t kSettleWordBytes = 16;

// All work goes to the default stream.
class GpuBackend : public Backend {
 public:
  explicit GpuBackend(const GpuSettings& settings) : settings_(settings) {
    int device = 0;
    cuda::Context context = nullptr;
    cuda::Module module = nullptr;
    Check(driver_.device_get(&device, settings.ordinal), "finding the device");
    const cuda::Result retained = driver_.primary_context_retain(&context, device);
    if (retained == cuda::kDeviceUnavailable) {
      throw EnvironmentError(
          "the GPU admits only one process, and the judge needs several. Start NVIDIA's MPS, or "
          "have its compute mode set to DEFAULT");
    }
    Check(retained, "creating a context");
    Check(driver_.context_set_current(context), "using the context");
    for (cuda::Event& event : events_) Check(driver_.event_create(&event, 0), "creating an event");
    if (settings.settle_cubin.empty()) return;
    Check(driver_.module_load(&module, settings.settle_cubin.c_str()), "loading the L2 flush");
    Check(driver_.module_get_function(&settle_, module, "Settle"), "finding the L2 flush");
    Check(driver_.module_get_function(&stamp_, module, "Stamp"), "finding the clock");
    Check(driver_.mem_alloc(&flush_, settings.flush_bytes), "allocating for the L2 flush");
    Check(driver_.memset_async(flush_, 1, settings.flush_bytes, nullptr), "filling that memory");
    Settle(/*flush=*/true, /*steps=*/0);
    Check(driver_.context_synchronize(), "flushing L2");
  }

  void Attach(const ArenaAddress& arena) override {
    cuda::IpcHandle handle{};
    if (arena.handle.size() != sizeof handle) throw std::logic_error("the arena has no handle");
    std::memcpy(&handle, arena.handle.data(), sizeof handle);
    Check(driver_.ipc_open(&arena_, handle, cuda::kIpcLazyEnablePeerAccess), "CUDA IPC");
  }

  void Detach() override { Check(driver_.ipc_close(arena_), "CUDA IPC"); }

  void Load(Executable executable) override {
    launchers_.clear();
    if (modules_.size() > kMostLoadedModules) {
      for (const auto& [path, module] : modules_) driver_.module_unload(module);
      modules_.clear();
    }
    loaded_ = std::move(executable);
  }

  CallTime Run(const Call& call) override {
    const size_t steps = call.launches.size();
    const bool stamps = call.time_steps && steps > 1;
    std::vector<cuda::Address> bases(call.offsets.begin(), call.offsets.end());
    for (cuda::Address& base : bases) base += arena_;
    bases.push_back(stamps ? RoomForStamps(steps) : 0);
    runtime::Launcher& launcher = LauncherFor(call, stamps);
    launcher.WarmUp(bases.data(), nullptr);
    Settle(call.first, static_cast<int64_t>(steps + bases.size() / 4));
    Check(driver_.event_record(events_[0], nullptr), "timing");
    Check(launcher.Run(bases.data(), nullptr), "launching");
    Check(driver_.event_record(events_[1], nullptr), "timing");
    const bool exposed = driver_.event_query(events_[0]) == cuda::kSuccess;
    if (const cuda::Result result = driver_.context_synchronize(); result != cuda::kSuccess) {
      throw Failure(Reason::kFault, driver_.NameOf(result), /*fatal=*/true);
    }
    float total_ms = 0;
    Check(driver_.event_elapsed_ms(&total_ms, events_[0], events_[1]), "timing");
    return {total_ms,
            stamps ? StampedSteps(steps, total_ms)
                   : std::vector<double>(steps, call.time_steps ? total_ms : 0),
            exposed};
  }

  void RunOnSeparateBuffers(const Executable& executable, bool once) {
    Load(executable);
    Call call;
    for (int step = 0; step < std::ssize(executable.steps); ++step) {
      if (std::holds_alternative<Launch>(executable.steps[step])) call.launches.push_back(step);
    }
    const auto bytes_of = [](const Buffer& buffer) {
      return buffer.elements * SizeOf(buffer.type);
    };
    for (const Buffer& buffer : executable.buffers) {
      cuda::Address address = 0;
      Check(driver_.mem_alloc(&address, std::max<int64_t>(1, bytes_of(buffer))), "allocating");
      call.offsets.push_back(static_cast<int64_t>(address));
    }
    // As float32, these bytes make about 0.01 and 5e7.
    for (const unsigned char fill : {0x3c, 0x4c}) {
      for (size_t i = 0; i < executable.buffers.size(); ++i) {
        const Buffer& buffer = executable.buffers[i];
        // Zero is the only index that is in range everywhere.
        const bool indexes = executable.checks_indices && !IsFloat(buffer.type);
        const unsigned char byte = buffer.type == DType::kBool ? 1 : indexes ? 0 : fill;
        Check(driver_.memset_async(call.offsets[i], byte, bytes_of(buffer), nullptr), "filling");
      }
      Run(call);
      if (once) break;
    }
  }

 private:
  runtime::Launcher& LauncherFor(const Call& call, bool stamps) {
    auto& known = launchers_[{call.launches, call.first, stamps}];
    if (known == nullptr) {
      auto made = std::make_unique<runtime::Launcher>(driver_);
      Describe(call, stamps, *made);
      known = std::move(made);
    }
    return *known;
  }

  cuda::Address RoomForStamps(size_t steps) {
    if (steps > most_stamps_) {
      most_stamps_ = 2 * steps;
      Check(driver_.mem_alloc(&stamps_, most_stamps_ * sizeof(uint64_t)), "allocating");
    }
    return stamps_;
  }

  // From the end of one step to that of the next. The first has all that came before it too.
  std::vector<double> StampedSteps(size_t steps, double total_ms) {
    std::vector<int64_t> times_ns(steps);
    Check(driver_.copy_to_host(times_ns.data(), stamps_, steps * sizeof(int64_t)), "timing");
    std::vector<double> step_ms(steps);
    for (size_t i = 1; i < steps; ++i)
      step_ms[i] = 1e-6 * static_cast<double>(times_ns[i] - times_ns[i - 1]);
    step_ms[0] = std::max(total_ms - std::reduce(step_ms.begin(), step_ms.end()), 0.0);
    return step_ms;
  }

  void Describe(const Call& call, bool stamps, runtime::Launcher& launcher) {
    const std::vector<Buffer>& buffers = loaded_.buffers;
    for (int id = 0; call.first && id < std::ssize(buffers); ++id) {
      if (buffers[id].role != BufferRole::kZeroed || buffers[id].elements == 0) continue;
      launcher.Clear({id, 0}, {-1, buffers[id].elements * SizeOf(buffers[id].type)});
    }
    const auto launch_of = [&](int step) -> const Launch& {
      return std::get<Launch>(loaded_.steps.at(step));
    };
    const bool overlaps = std::ranges::any_of(call.launches, &Launch::overlaps, launch_of);
    runtime::Place stamp{std::ssize(call.offsets), 0};
    for (const int step : call.launches) {
      const Launch& launch = launch_of(step);
      std::vector<runtime::Place> places;
      places.reserve(launch.buffers.size());
      for (const int id : launch.buffers) places.push_back({id, 0});
      for (const Extent size : launch.sizes) places.push_back({-1, size});
      const runtime::KernelShape shape{
          static_cast<unsigned>(launch.blocks), static_cast<unsigned>(launch.threads),
          static_cast<unsigned>(launch.shared_bytes), static_cast<unsigned>(launch.cluster_blocks),
          launch.overlaps ? 1U : 0U};
      Check(launcher.Add(FunctionOf(launch), shape, places.data(), places.size()), "preparing",
            &launch);
      if (!stamps) continue;
      Check(launcher.Add(stamp_, {1, 1, 0, 1, overlaps ? 1U : 0U}, &stamp, 1), "timing");
      stamp.offset_bytes += sizeof(uint64_t);
    }
  }

  cuda::Function FunctionOf(const Launch& launch) {
    if (launch.blocks < 1 || launch.blocks > std::numeric_limits<int32_t>::max()) {
      throw Failure(Reason::kLaunchFailed, fmt::format("a grid of {} blocks", launch.blocks),
                    /*fatal=*/false);
    }
    if (!modules_.contains(launch.binary)) {
      cuda::Module module = nullptr;
      Check(driver_.module_load(&module, launch.binary.c_str()), "loading", &launch);
      modules_[launch.binary] = module;
    }
    cuda::Function function = nullptr;
    Check(driver_.module_get_function(&function, modules_[launch.binary], launch.entry.c_str()),
          "finding", &launch);
    return function;
  }

  void Settle(bool flush, int64_t steps) {
    if (settle_ == nullptr) return;
    SettleArgs args{.threads = int64_t{settings_.settle_blocks} * settings_.settle_threads,
                    .words = flush_,
                    .count = flush ? settings_.flush_bytes / kSettleWordBytes : 0,
                    .wait_cycles = (kWaitUs + kWaitPerStepUs * steps) * settings_.cycles_per_us};
    void* parameter = &args;
    const cuda::LaunchConfig config{
        .grid = {static_cast<unsigned>(settings_.settle_blocks), 1, 1},
        .block = {static_cast<unsigned>(settings_.settle_threads), 1, 1}};
    Check(driver_.launch(&config, settle_, &parameter, nullptr), "flushing L2");
  }

  void Check(cuda::Result result, std::string_view action, const Launch* launch = nullptr) const {
    if (result == cuda::kSuccess) return;
    const std::string subject =
        launch == nullptr
            ? ""
            : fmt::format(" {} ({} blocks of {} threads, clusters of {}, {} shared bytes)",
                          launch->entry, launch->blocks, launch->threads, launch->cluster_blocks,
                          launch->shared_bytes);
    // An earlier kernel's fault surfaces in any later call, and stays.
    const bool ruined = driver_.context_synchronize() != cuda::kSuccess;
    throw Failure(ruined ? Reason::kFault : Reason::kLaunchFailed,
                  fmt::format("{}{}: {}", action, subject, driver_.NameOf(result)), ruined);
  }

  const cuda::Driver driver_;
  const GpuSettings settings_;
  cuda::Function settle_ = nullptr;
  cuda::Function stamp_ = nullptr;
  cuda::Address flush_ = 0;
  cuda::Address arena_ = 0;
  cuda::Address stamps_ = 0;
  size_t most_stamps_ = 0;
  std::array<cuda::Event, 2> events_{};
  std::map<std::filesystem::path, cuda::Module> modules_;
  Executable loaded_;
  // By a call's launches, whether it is first, and whether it has stamps.
  std::map<std::tuple<std::vector<int>, bool, bool>, std::unique_ptr<runtime::Launcher>> launchers_;
};

}  // namespace

std::unique_ptr<Backend> NewGpuBackend(const GpuSettings& settings) {
  return std::make_unique<GpuBackend>(settings);
}

void RunOnSeparateBuffers(int ordinal, const std::vector<Executable>& executables, bool once) {
  GpuBackend backend({.ordinal = ordinal});
  for (const Executable& executable : executables) backend.RunOnSeparateBuffers(executable, once);
}

}  // namespace sce::runner
