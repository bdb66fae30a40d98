// Tile copies by the tensor memory accelerator (sm_90a), through maps that the kernel itself makes.
// A tile is 64 lines of 64 16-bit values, and arrives with the 128-byte swizzle.
#pragma once

#include "strategy/device/ptx/barrier.cuh"
#include "strategy/device/ptx/mma.cuh"
#include "strategy/device/ptx/warp.cuh"

namespace sce::ptx {

// Batches of lines of contiguous values. The start and the strides are multiples of 16 bytes.
struct TensorShape {
  const void* start;
  uint32_t values, lines, batches;
  uint64_t line_bytes, batch_bytes;
  bool tf32 = false;  // Then a line of a tile has 32 floats, which arrive rounded to TF32.
};

struct alignas(128) TensorMap {
  uint32_t words[32];
};

// Of a tile's first value. What lies outside the tensor arrives as zeros.
struct TensorPlace {
  int value, line, batch;
};

// Images whose channels are contiguous. A patch is a tile with a line for each position of a box.
struct ImageShape {
  struct Axis {
    int extent;
    uint64_t stride_bytes;
    int box, step;  // A patch has `box` positions, `step` apart.
  };
  const void* start;
  int channels;
  Axis axes[3];  // Width, height and images.
};

// Of a patch's first value. It may be negative.
struct ImagePlace {
  int channel, position[3];
};

#ifdef SCE_EMULATE

inline void make_tensor_map(TensorMap* map, TensorMap*, const ImageShape& shape) {
  uint64_t bits = reinterpret_cast<uint64_t>(shape.start);
  for (const ImageShape::Axis& axis : shape.axes) {
    bits |= axis.stride_bytes;
    if (axis.step > 8 || axis.box * axis.step > 256) emulation::fail("a box is too large");
  }
  if (bits % 16 != 0) emulation::fail("a tensor map is not aligned to 16 bytes");
  emulation::check_global(map, sizeof(TensorMap), alignof(TensorMap), true);
  __builtin_memcpy(map, &shape, sizeof shape);
  sync_warp();
}

inline void copy_patch(void* shared, const TensorMap* map, const ImagePlace& at, Barrier* barrier) {
  ImageShape shape;
  __builtin_memcpy(&shape, map, sizeof shape);
  uint16_t tile[64][64] = {};
  for (int line = 0; line < 64; ++line) {
    const char* from = static_cast<const char*>(shape.start) + 2 * at.channel;
    bool inside = true;
    for (int i = 0, rest = line; i < 3; rest /= shape.axes[i++].box) {
      const int position = at.position[i] + rest % shape.axes[i].box * shape.axes[i].step;
      inside &= position >= 0 && position < shape.axes[i].extent;
      if (inside) from += position * shape.axes[i].stride_bytes;
    }
    for (int i = 0; inside && i < 64 && at.channel + i < shape.channels; ++i) {
      emulation::check_global(from + 2 * i, 2, 2, false);
      __builtin_memcpy(&tile[line][i ^ line % 8 * 8], from + 2 * i, 2);
    }
  }
  deliver(shared, tile, sizeof tile, barrier, cluster_rank());
}

inline void make_tensor_map(TensorMap* map, TensorMap*, const TensorShape& shape) {
  if ((reinterpret_cast<uint64_t>(shape.start) | shape.line_bytes | shape.batch_bytes) % 16 != 0) {
    emulation::fail("a tensor map is not aligned to 16 bytes");
  }
  emulation::check_global(map, sizeof(TensorMap), alignof(TensorMap), true);
  __builtin_memcpy(map, &shape, sizeof shape);
  sync_warp();
}

template <int kBlocks>
void copy_tile(void* shared, const TensorMap* map, const TensorPlace& at, Barrier* barrier) {
  TensorShape shape;
  __builtin_memcpy(&shape, map, sizeof shape);
  uint16_t tile[64][64] = {};
  const uint32_t bytes = shape.tf32 ? 4 : 2;
  for (uint32_t line = 0; line < 64 && at.line + line < shape.lines; ++line) {
    for (uint32_t i = 0; i < 128 / bytes && at.value + i < shape.values; ++i) {
      const char* from = static_cast<const char*>(shape.start) + at.batch * shape.batch_bytes +
                         (at.line + line) * shape.line_bytes + bytes * (at.value + i);
      emulation::check_global(from, bytes, bytes, false);
      uint32_t bits = 0;
      __builtin_memcpy(&bits, from, bytes);
      if (shape.tf32) bits = bit_cast<uint32_t>(round_to_tf32(bit_cast<float>(bits)));
      __builtin_memcpy(&tile[line][i * bytes / 2 ^ line % 8 * 8], &bits, bytes);
    }
  }
  for (int i = 0; i < kBlocks; ++i) deliver(shared, tile, sizeof tile, barrier, cluster_rank() ^ i);
}

#else

#define SCE_SET_FIELD(field, bits, values) \
  "tensormap.replace.tile." field ".shared::cta.b1024.b" bits " [%0], " values ";"

// Describes dimension kNumber of the draft at `at`. The first is contiguous, and has no stride.
template <int kNumber>
SCE_DEVICE void set_dimension(uint32_t at, const ImageShape::Axis& axis) {
  asm volatile(SCE_SET_FIELD("global_dim", "32", "%1, %2") SCE_SET_FIELD("box_dim", "32", "%1, %3")
                   SCE_SET_FIELD("element_stride", "32", "%1, %4")::"r"(at),
               "n"(kNumber), "r"(axis.extent), "r"(axis.box * axis.step), "r"(axis.step)
               : "memory");
  if constexpr (kNumber > 0) {
    asm volatile(SCE_SET_FIELD("global_stride", "64", "%1, %2")::"r"(at), "n"(kNumber - 1),
                 "l"(axis.stride_bytes)
                 : "memory");
  }
}

// A whole warp calls it. `map` is in global memory, and `draft` in shared memory.
//
// tensormap.replace came with CUDA 12.3, and until 12.5 took strides in units of 16 bytes. The
// assembler decides that, and may be a newer driver's, so scaling here could not be relied on.
// As a template, it refuses only the kernels that call it.
template <int kAxes, int kToolkit = __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__>
SCE_DEVICE void make_tensor_map(TensorMap* map, TensorMap* draft, const void* start, int values,
                                const ImageShape::Axis (&axes)[kAxes], bool tf32 = false) {
  static_assert(kToolkit >= 1205,
                "tensor maps (direct_copy with bulk_copy) need CUDA 12.5 or later");
  const uint32_t at = shared_address(draft);
  draft->words[lane_index()] = 0;
  sync_warp();
  if (lane_index() == 0) {
    asm volatile(SCE_SET_FIELD("global_address", "64", "%1") SCE_SET_FIELD("rank", "32", "%2")
                     SCE_SET_FIELD("elemtype", "32", "1")
                         SCE_SET_FIELD("swizzle_mode", "32", "3")::"r"(at),
                 "l"(start), "n"(kAxes)
                 : "memory");
    if (tf32) asm volatile(SCE_SET_FIELD("elemtype", "32", "11")::"r"(at) : "memory");
    set_dimension<0>(at, {values, 0, tf32 ? 32 : 64, 1});
    set_dimension<1>(at, axes[0]);
    set_dimension<2>(at, axes[1]);
    if constexpr (kAxes == 3) set_dimension<3>(at, axes[2]);
  }
  sync_warp();
  asm volatile(
      "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned "
      "[%0], [%1], 128;"
      "fence.proxy.tensormap::generic.acquire.gpu [%0], 128;"
      "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;" ::"l"(map),
      "r"(at)
      : "memory");
  sync_warp();
}
#undef SCE_SET_FIELD

template <class Shape>
SCE_DEVICE void make_tensor_map(TensorMap* map, TensorMap* draft, const Shape& shape) {
  if constexpr (kSameType<Shape, ImageShape>) {
    make_tensor_map(map, draft, shape.start, shape.channels, shape.axes);
  } else {
    const ImageShape::Axis axes[] = {{int(shape.lines), shape.line_bytes, 64, 1},
                                     {int(shape.batches), shape.batch_bytes, 1, 1}};
    make_tensor_map(map, draft, shape.start, shape.values, axes, shape.tf32);
  }
}

SCE_DEVICE void copy_patch(void* shared, const TensorMap* map, const ImagePlace& at,
                           Barrier* barrier) {
  asm volatile("cp.async.bulk.tensor.4d" SCE_OWN_SHARED
               ".global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4, %5}], [%6];" ::"r"(
                   shared_address(shared)),
               "l"(map), "r"(at.channel), "r"(at.position[0]), "r"(at.position[1]),
               "r"(at.position[2]), "r"(shared_address(barrier))
               : "memory");
}

// With two blocks it delivers to the same place, and the same barrier, in both of a cluster.
template <int kBlocks>
SCE_DEVICE void copy_tile(void* shared, const TensorMap* map, const TensorPlace& at,
                          Barrier* barrier) {
#define SCE_COPY_TILE(space, modifier, mask)                                                       \
  asm volatile("cp.async.bulk.tensor.3d" space ".global.mbarrier::complete_tx::bytes" modifier     \
               " [%0], [%1, {%2, %3, %4}], [%5]" mask ";" ::"r"(shared_address(shared)),           \
               "l"(map), "r"(at.value), "r"(at.line), "r"(at.batch), "r"(shared_address(barrier)), \
               "h"(static_cast<uint16_t>(0b11))                                                    \
               : "memory")
  if constexpr (kBlocks == 1) {
    SCE_COPY_TILE(SCE_OWN_SHARED, "", "");
  } else {
    SCE_COPY_TILE(".shared::cluster", ".multicast::cluster", ", %6");
  }
#undef SCE_COPY_TILE
}

#endif

}  // namespace sce::ptx
