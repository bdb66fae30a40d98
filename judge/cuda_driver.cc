#include "judge/cuda_driver.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include "base/error.h"
#include "judge/judge.h"

namespace sce {
namespace cuda {

Driver::Driver() : LaunchApi() {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw EnvironmentError("no NVIDIA driver is installed (libcuda.so.1)");
  const auto bind = []<typename Pointer>(Pointer& function, const char* symbol) {
    function = reinterpret_cast<Pointer>(dlsym(library, symbol));
    if (function == nullptr) {
      throw EnvironmentError(fmt::format("the NVIDIA driver lacks {}; update it", symbol));
    }
  };
  Result (*initialize)(unsigned flags) = nullptr;
  bind(initialize, "cuInit");
  bind(get_error_name, "cuGetErrorName");
  bind(device_get_count, "cuDeviceGetCount");
  bind(device_get, "cuDeviceGet");
  bind(primary_context_retain, "cuDevicePrimaryCtxRetain");
  bind(context_synchronize, "cuCtxSynchronize");
  bind(mem_alloc, "cuMemAlloc_v2");
  bind(copy_to_host, "cuMemcpyDtoH_v2");
  bind(ipc_open, "cuIpcOpenMemHandle_v2");
  bind(ipc_close, "cuIpcCloseMemHandle");
  bind(module_load, "cuModuleLoad");
  bind(module_unload, "cuModuleUnload");
  bind(module_get_function, "cuModuleGetFunction");
  bind(event_create, "cuEventCreate");
  bind(event_record, "cuEventRecord");
  bind(event_query, "cuEventQuery");
  bind(event_elapsed_ms, "cuEventElapsedTime");
  if (!Load([](const char* name) { return dlsym(library, name); })) {
    throw EnvironmentError("the NVIDIA driver is older than CUDA 12; update it");
  }
  if (const Result result = initialize(0); result != kSuccess) {
    throw EnvironmentError("the NVIDIA driver does not start: " + NameOf(result));
  }
}

std::string Driver::NameOf(Result result) const {
  const char* name = nullptr;
  get_error_name(result, &name);
  return name != nullptr ? name : fmt::format("CUDA error {}", result);
}

}  // namespace cuda

std::optional<std::string> WhyNoGpu(int ordinal) {
  int count = 0;
  try {
    cuda::Driver().device_get_count(&count);
  } catch (const EnvironmentError& error) {
    return error.what();
  }
  if (ordinal >= 0 && ordinal < count) return std::nullopt;
  return fmt::format("there is no GPU number {}: the driver sees {}", ordinal, count);
}

}  // namespace sce
