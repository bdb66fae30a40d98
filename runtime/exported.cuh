// Binds the launcher to the kernels of an exported CUDA file. Only nvcc sees it.
#pragma once

#include <cuda_runtime.h>
#include <dlfcn.h>

#include <initializer_list>
#include <map>
#include <mutex>
#include <vector>

#include "runtime/launcher.h"

namespace sce::runtime {

// Describes a program to its launcher. The bases of a call are the program's buffers, and then
// its formulas' values.
class ExportedSteps {
 public:
  explicit ExportedSteps(Launcher& launcher) : launcher_(launcher) {}

  void clear(int buffer, Place bytes) { launcher_.Clear({buffer, 0}, bytes); }
  void carry(int from, int to, Place bytes) { launcher_.Carry({from, 0}, {to, 0}, bytes); }

  template <class Kernel>
  void launch(Kernel* kernel, KernelShape shape, std::initializer_list<int> buffers) {
    cudaFunction_t function = nullptr;
    if (status == cudaSuccess) {
      status = cudaGetFuncBySymbol(&function, reinterpret_cast<const void*>(kernel));
    }
    if (status != cudaSuccess) return;
    std::vector<Place> places;
    for (const int buffer : buffers) places.push_back({buffer, 0});
    status = static_cast<cudaError_t>(launcher_.Add(reinterpret_cast<cuda::Function>(function),
                                                    shape, places.data(), places.size()));
  }

  cudaError_t status = cudaSuccess;

 private:
  Launcher& launcher_;
};

// Keeps a launcher for each context. Thread-safe. The driver numbers its errors as the runtime
// does.
class ExportedProgram {
 public:
  // `probe` has a launch bound above 32 only where the code that this GPU runs has the kernels.
  ExportedProgram(void (*probe)(), void (*describe)(ExportedSteps&))
      : probe_(probe), describe_(describe) {}

  cudaError_t run(void* const* buffers, cudaStream_t stream) {
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
    if (stream == nullptr) stream = cudaStreamPerThread;
#endif
    Launcher* launcher = nullptr;
    if (const cudaError_t status = find(launcher); status != cudaSuccess) return status;
    return static_cast<cudaError_t>(launcher->Run(reinterpret_cast<const cuda::Address*>(buffers),
                                                  reinterpret_cast<cuda::Stream>(stream)));
  }

 private:
  static void* resolve(const char* name) {
    static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
    return driver != nullptr ? dlsym(driver, name) : nullptr;
  }

  cudaError_t find(Launcher*& launcher) {
    // Unlike its address, a context's number is not used again after a reset.
    static const auto number_of =
        reinterpret_cast<cuda::Result (*)(cuda::Context, unsigned long long*)>(
            resolve("cuCtxGetId"));
    if (number_of == nullptr) return cudaErrorInsufficientDriver;
    const std::lock_guard<std::mutex> lock(mutex_);
    unsigned long long context = 0;
    if (number_of(nullptr, &context) == cuda::kSuccess && launchers_.count(context) != 0) {
      launcher = launchers_[context];
      return cudaSuccess;
    }
    cudaFuncAttributes attributes{};
    const cudaError_t status = cudaFuncGetAttributes(&attributes, probe_);  // Binds the context.
    if (status != cudaSuccess) return status;
    if (attributes.maxThreadsPerBlock <= 32) return cudaErrorNoKernelImageForDevice;
    cuda::LaunchApi api{};
    if (!api.Load(resolve) || number_of(nullptr, &context) != cuda::kSuccess) {
      return cudaErrorInsufficientDriver;
    }
    if (launchers_.count(context) == 0) {
      auto* made = new Launcher(api);  // Never freed: at exit the driver may be gone.
      ExportedSteps steps(*made);
      describe_(steps);
      if (steps.status != cudaSuccess) {
        delete made;
        return steps.status;
      }
      launchers_[context] = made;
    }
    launcher = launchers_[context];
    return cudaSuccess;
  }

  void (*probe_)();
  void (*describe_)(ExportedSteps&);
  std::mutex mutex_;
  std::map<unsigned long long, Launcher*> launchers_;
};

}  // namespace sce::runtime
