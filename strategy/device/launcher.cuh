// The host side of an exported kernel. Only nvcc sees it.
#pragma once

#include <cuda_runtime.h>

namespace sce {

// Queues work on one stream, and queues nothing more after the first error.
class Launcher {
 public:
  struct Shape {
    unsigned blocks;
    unsigned threads;
    int shared_bytes;
    int cluster_blocks;
    bool overlaps;  // It may begin before the previous kernel has ended.
  };

  // `probe` has a launch bound above 32 only where the code that this GPU runs has the kernels.
  Launcher(void (*probe)(), void* const* buffers, cudaStream_t stream)
      : buffers_(buffers), stream_(stream) {
    cudaFuncAttributes attributes{};
    status_ = cudaFuncGetAttributes(&attributes, probe);
    if (status_ == cudaSuccess && attributes.maxThreadsPerBlock <= 32) {
      status_ = cudaErrorNoKernelImageForDevice;
    }
  }

  void clear(int buffer, size_t bytes) {
    if (status_ == cudaSuccess) status_ = cudaMemsetAsync(buffers_[buffer], 0, bytes, stream_);
  }

  // The kernel takes a pointer to each of the buffers with these numbers.
  template <class... Pointers, class... Numbers>
  void launch(void (*kernel)(Pointers...), Shape shape, Numbers... numbers) {
    constexpr int kDefaultSharedBytes = 48 << 10;
    constexpr int kPortableClusterBlocks = 8;
    if (status_ == cudaSuccess && shape.cluster_blocks > kPortableClusterBlocks) {
      status_ = cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1);
    }
    if (status_ == cudaSuccess && shape.shared_bytes > kDefaultSharedBytes) {
      status_ = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                     shape.shared_bytes);
    }
    if (status_ != cudaSuccess) return;
    void* arguments[] = {const_cast<void**>(buffers_ + numbers)..., nullptr};
    cudaLaunchAttribute overlap{};
    overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    overlap.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t config{shape.blocks, shape.threads, size_t(shape.shared_bytes),
                                    stream_,      &overlap,      shape.overlaps ? 1u : 0u};
    status_ = cudaLaunchKernelExC(&config, reinterpret_cast<const void*>(kernel), arguments);
  }

  cudaError_t status() const { return status_; }

 private:
  void* const* buffers_;
  cudaStream_t stream_;
  cudaError_t status_;
};

}  // namespace sce
