// Checks the tensors that an exported kernel is called with. Only nvcc sees it, after the kernel's
// own header, which declares sce_tensor.
#pragma once

#include <cuda_runtime.h>
#include <stdint.h>
#include <stdio.h>

#include "strategy/device/extent.cuh"

namespace sce {

// Each method that can fail returns false, and leaves the reason in complaint().
class CheckedCall {
 public:
  struct Expected {
    const char* name;
    const char* description;
    sce_tensor tensor;
    long long offset_bytes;  // Of its first element from a multiple of 256 bytes.
  };

  static char* complaint() {
    static thread_local char text[512];
    return text;
  }

  // Sets `buffer` to where the kernels take the tensor to start.
  static bool accept(const sce_tensor& given, const Expected& expected, void*& buffer) {
    const sce_tensor& wanted = expected.tensor;
    if (given.dtype != wanted.dtype) return refuse(expected, "has another type");
    if (given.rank != wanted.rank) return refuse(expected, "has another shape");
    bool has_strides = false;
    for (int i = 0; i < given.rank; ++i) {
      if (given.shape[i] != wanted.shape[i]) return refuse(expected, "has another shape");
      has_strides |= given.strides[i] != 0;
    }
    long long dense = 1;
    for (int i = given.rank - 1; i >= 0; dense *= given.shape[i--]) {
      if (given.shape[i] > 1 && (has_strides ? given.strides[i] : dense) != wanted.strides[i]) {
        return refuse(expected, "has other strides");
      }
    }
    buffer = static_cast<char*>(given.data) - expected.offset_bytes;
    return dense == 0 || accept(given.data, expected);
  }

  static bool accept(const void* data, const Expected& expected) {
    if ((reinterpret_cast<uintptr_t>(data) - expected.offset_bytes) % 256 != 0) {
      return refuse(expected, "is misaligned");
    }
    cudaPointerAttributes where{};
    int device = 0;
    if (const cudaError_t status = cudaGetDevice(&device); status != cudaSuccess) {
      return refuse(expected, cudaGetErrorString(status));
    }
    const bool known = cudaPointerGetAttributes(&where, data) == cudaSuccess;
    if (known && where.type == cudaMemoryTypeManaged) return true;
    if (known && where.type == cudaMemoryTypeDevice && where.device == device) return true;
    return refuse(expected, "is not in the current GPU's memory");
  }

 private:
  static bool refuse(const Expected& expected, const char* fault) {
    snprintf(complaint(), 512, "%s: %s; it must be %s", expected.name, fault, expected.description);
    return false;
  }
};

}  // namespace sce
