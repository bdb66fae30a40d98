#include "executor/gpus.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "base/log.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "judge/cuda_driver.h"
#include "judge/judge.h"

namespace sce {
namespace {

// A desktop stays below both. Containers hide other processes, so those are not asked for.
constexpr int kMostIdlePercent = 10;
constexpr int kMostIdleMib = 1024;
constexpr double kSmiTimeoutS = 10;

using Uuid = std::array<unsigned char, 16>;

std::optional<Uuid> AskUuid(const char* function, int device) {
  const auto get_uuid = reinterpret_cast<cuda::Result (*)(unsigned char*, int)>(
      dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), function));
  Uuid bytes{};
  if (get_uuid == nullptr || get_uuid(bytes.data(), device) != cuda::kSuccess) return std::nullopt;
  return bytes;
}

// nvidia-smi numbers GPUs otherwise than CUDA does, but both know this. A MIG instance has a UUID
// of its own, and gets none here: the card's figures are mostly those of its neighbours.
std::optional<std::string> UuidOf(int ordinal) {
  if (WhyNoGpu(ordinal)) return std::nullopt;
  int device = 0;
  cuda::Driver().device_get(&device, ordinal);
  const std::optional<Uuid> card = AskUuid("cuDeviceGetUuid", device);
  if (!card || AskUuid("cuDeviceGetUuid_v2", device) != card) return std::nullopt;
  std::string uuid = fmt::format("{:02x}", fmt::join(*card, ""));
  for (const size_t place : {20, 16, 12, 8}) uuid.insert(place, "-");
  return "GPU-" + uuid;
}

}  // namespace

int CountGpus() {
  int count = 0;
  while (!WhyNoGpu(count)) ++count;
  return count;
}

std::string VisibleAlone(int ordinal) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible == nullptr) return std::to_string(ordinal);
  const std::vector<std::string_view> names = Split(visible, ',');
  return ordinal < std::ssize(names) ? std::string(Trim(names[ordinal])) : "";
}

std::optional<std::string> WhyBusy(int ordinal, double patience_s) {
  const std::optional<std::string> uuid = UuidOf(ordinal);
  if (!uuid || !FindProgram("nvidia-smi")) {
    LogDebug("nvidia-smi cannot say whether GPU {} is idle", ordinal);
    return std::nullopt;
  }
  const SubprocessOptions smi{.argv = {"nvidia-smi", "--id=" + *uuid,
                                       "--query-gpu=memory.used,utilization.gpu",
                                       "--format=csv,noheader,nounits"}};
  for (const Deadline deadline = DeadlineIn(patience_s);;) {
    const ProcessResult result = RunProcess(smi, DeadlineIn(kSmiTimeoutS));
    int used_mib = 0;
    int percent = 0;  // Either may be "[N/A]".
    if (result.status.ok()) std::sscanf(result.output.c_str(), "%d , %d", &used_mib, &percent);
    if (used_mib <= kMostIdleMib && percent <= kMostIdlePercent) return std::nullopt;
    if (std::chrono::steady_clock::now() >= deadline) {
      return fmt::format("others hold {} MiB of it and keep it {}% busy", used_mib, percent);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(250));
  }
}

}  // namespace sce
