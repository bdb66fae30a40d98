// What every kernel needs. Device code includes no CUDA or C++ header, which keeps a compilation
// at tens of milliseconds. With SCE_EMULATE the same source compiles for the CPU emulator.
#pragma once

#ifdef SCE_EMULATE
#include "strategy/device/emulation.cuh"
#define SCE_DEVICE inline
#define SCE_CONSTEXPR constexpr
#define SCE_UNROLL
#define SCE_NO_UNROLL
#define SCE_CONSTANT_MEMORY constexpr
#define SCE_KERNEL(threads, min_blocks_per_sm) extern "C" void
#define SCE_CLUSTER(blocks)
#define SCE_ASSUME(condition) ((condition) ? void() : sce::emulation::fail("untrue: " #condition))
#else
#define SCE_DEVICE __device__ __forceinline__
#define SCE_CONSTEXPR __host__ __device__ constexpr
#define SCE_UNROLL _Pragma("unroll")
#define SCE_NO_UNROLL _Pragma("unroll 1")
#define SCE_CONSTANT_MEMORY __constant__ constexpr
#ifndef SCE_LINKAGE
#define SCE_LINKAGE extern "C"
#endif
#define SCE_KERNEL(threads, min_blocks_per_sm) \
  SCE_LINKAGE __global__ void __launch_bounds__(threads, min_blocks_per_sm)
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 900
#define SCE_CLUSTER(blocks)  // An exported file may be compiled for chips that it will not run on.
#else
#define SCE_CLUSTER(blocks) __cluster_dims__(blocks, 1, 1)
#endif
#define SCE_ASSUME(condition) __builtin_assume(condition)
// The target's compute capability, such as 90. The emulator defines it on the command line.
#ifdef __CUDA_ARCH__
#define SCE_SM (__CUDA_ARCH__ / 10)
#else
#define SCE_SM 90
#endif
// Where a bulk copy to this block's own memory goes. From sm_120 on the cluster's form is a call
// into the driver, and toolkits before 12.8 have no other.
#if SCE_SM >= 120
#define SCE_OWN_SHARED ".shared::cta"
#else
#define SCE_OWN_SHARED ".shared::cluster"
#endif
#endif

namespace sce {

using int8_t = signed char;
using uint8_t = unsigned char;
using int16_t = short;
using uint16_t = unsigned short;
using int32_t = int;
using uint32_t = unsigned int;
using int64_t = long long;
using uint64_t = unsigned long long;

constexpr int kWarpSize = 32;

template <class A, class B>
constexpr bool kSameType = false;
template <class A>
constexpr bool kSameType<A, A> = true;

template <bool kFirst, class A, class B>
struct ConditionalType {
  using Type = A;
};
template <class A, class B>
struct ConditionalType<false, A, B> {
  using Type = B;
};
template <bool kFirst, class A, class B>
using Conditional = typename ConditionalType<kFirst, A, B>::Type;

template <class A, class B>
SCE_CONSTEXPR auto ceil_div(A a, B b) {
  return (a + b - 1) / b;
}
template <class A, class B>
SCE_CONSTEXPR auto round_up(A a, B b) {
  return ceil_div(a, b) * b;
}
// For sizes and indices; math::minimum and math::maximum know about NaN.
template <class A, class B>
SCE_CONSTEXPR auto min_of(A a, B b) {
  return b < a ? b : a;
}
template <class A, class B>
SCE_CONSTEXPR auto max_of(A a, B b) {
  return a < b ? b : a;
}

template <class To, class From>
SCE_DEVICE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
#ifdef SCE_EMULATE
  __builtin_memcpy(&to, &from, sizeof(To));
#else
  memcpy(&to, &from, sizeof(To));
#endif
  return to;
}

// `kCount` neighbours that move in one access of 1, 2, 4, 8 or 16 bytes.
template <class T, int kCount>
struct alignas(sizeof(T) * kCount) Vector {
  T lanes[kCount];
  SCE_DEVICE T& operator[](int lane) { return lanes[lane]; }
  SCE_DEVICE const T& operator[](int lane) const { return lanes[lane]; }
};

// The 8-bit and 16-bit floats exist only in memory: widen() them to compute, and narrow() to store.
struct Half {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};
struct Float8E4M3 {
  uint8_t bits;
};
struct Float8E5M2 {
  uint8_t bits;
};

template <class T>
SCE_DEVICE T widen(T value) {
  return value;
}
SCE_DEVICE float widen(BFloat16 value) { return bit_cast<float>(uint32_t{value.bits} << 16); }
SCE_DEVICE float widen(Half value) {
#ifdef SCE_EMULATE
  return emulation::half_to_float(value.bits);
#else
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  return wide;
#endif
}

SCE_DEVICE float widen(Float8E5M2 value) {
  return widen(Half{static_cast<uint16_t>(value.bits << 8)});
}
SCE_DEVICE float widen(Float8E4M3 value) {
#if SCE_SM >= 89 && defined(__CUDA_ARCH__)
  uint32_t pair;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(uint16_t{value.bits}));
  return widen(Half{static_cast<uint16_t>(pair)});
#else
  const int magnitude = value.bits & 0x7f;
  const int bits = magnitude == 0x7f ? 0x7fff : (value.bits & 0x80) << 8 | magnitude << 7;
  return widen(Half{static_cast<uint16_t>(bits)}) * 256;
#endif
}

// E4M3 has no infinity, and saturates.
template <bool kE4M3>
SCE_DEVICE uint8_t float8_bits(float value) {
#if SCE_SM >= 89 && defined(__CUDA_ARCH__)
  if constexpr (kE4M3) {
    uint16_t pair;
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(value));
    return static_cast<uint8_t>(pair);
  }
#endif
  constexpr int kDropped = kE4M3 ? 20 : 21;
  constexpr uint32_t kLeastNormal = kE4M3 ? 121 : 113;  // As an exponent of float32.
  const uint32_t magnitude = bit_cast<uint32_t>(value) & 0x7fffffff;
  uint32_t code = 0x7f;
  if (magnitude < kLeastNormal << 23) {
    // Beside this number, float32 has the steps of the subnormals.
    constexpr uint32_t kBase = (kLeastNormal + kDropped) << 23;
    code = bit_cast<uint32_t>(bit_cast<float>(magnitude) + bit_cast<float>(kBase)) - kBase;
  } else if (magnitude <= 0x7f800000) {
    const uint32_t half_step = (1 << (kDropped - 1)) - 1 + (magnitude >> kDropped & 1);
    code = min_of((magnitude + half_step - ((kLeastNormal - 1) << 23)) >> kDropped,
                  kE4M3 ? 0x7eu : 0x7cu);
  }
  return static_cast<uint8_t>(code | (bit_cast<uint32_t>(value) >> 24 & 0x80));
}

// Rounds to nearest, ties to even.
template <class To, class From>
SCE_DEVICE To narrow(From value) {
  if constexpr (kSameType<To, From>) {
    return value;
  } else if constexpr (kSameType<To, Float8E4M3> || kSameType<To, Float8E5M2>) {
    return {float8_bits<kSameType<To, Float8E4M3>>(static_cast<float>(value))};
  } else if constexpr (kSameType<To, Half>) {
#ifdef SCE_EMULATE
    return {emulation::float_to_half(static_cast<float>(value))};
#else
    Half half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half.bits) : "f"(static_cast<float>(value)));
    return half;
#endif
  } else if constexpr (kSameType<To, BFloat16>) {
    const float wide = static_cast<float>(value);
#if SCE_SM >= 80 && defined(__CUDA_ARCH__)
    // The conversion of one value runs on the special function unit, at a quarter of this rate.
    uint32_t pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %1;" : "=r"(pair) : "f"(wide));
    return {static_cast<uint16_t>(pair)};
#else
    const uint32_t bits = bit_cast<uint32_t>(wide);
    return {
        static_cast<uint16_t>(wide != wide ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
#endif
  } else {
    return static_cast<To>(value);
  }
}

// Two Half or BFloat16 values in one register, `low` at the lower address.
template <class To>
SCE_DEVICE uint32_t narrow_pair(float low, float high) {
#if SCE_SM >= 80 && defined(__CUDA_ARCH__)
  uint32_t pair;
  if constexpr (kSameType<To, Half>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
#else
  return narrow<To>(low).bits | uint32_t{narrow<To>(high).bits} << 16;
#endif
}

// Floats as Half or BFloat16, two with each instruction.
template <class To, int kCount>
SCE_DEVICE Vector<To, kCount> narrow_lanes(const Vector<float, kCount>& values) {
  Vector<uint32_t, kCount / 2> pairs;
  SCE_UNROLL
  for (int i = 0; i < kCount / 2; ++i) pairs[i] = narrow_pair<To>(values[2 * i], values[2 * i + 1]);
  return bit_cast<Vector<To, kCount>>(pairs);
}

#ifdef SCE_EMULATE
inline int thread_index() { return emulation::self().thread; }
inline int block_index() { return emulation::self().block; }
inline int block_count() { return emulation::self().blocks; }
inline unsigned char* shared_base() { return emulation::self().shared; }
inline void sync_block() { emulation::runtime->barrier(0, 0, true, false); }
inline int sync_block_count(bool vote) { return emulation::runtime->barrier(0, 0, true, vote); }
inline void sync_named(int id, int threads) {
  emulation::runtime->barrier(id, threads, true, false);
}
inline void arrive_named(int id, int threads) {
  emulation::runtime->barrier(id, threads, false, false);
}
#else
SCE_DEVICE int thread_index() { return threadIdx.x; }
SCE_DEVICE int block_index() { return blockIdx.x; }
SCE_DEVICE int block_count() { return gridDim.x; }
SCE_DEVICE unsigned char* shared_base() {
  extern __shared__ __align__(1024) unsigned char dynamic_shared[];
  return dynamic_shared;
}
SCE_DEVICE void sync_block() { __syncthreads(); }
// A block barrier that also counts the threads whose `vote` is true.
SCE_DEVICE int sync_block_count(bool vote) { return __syncthreads_count(vote); }
// Barrier `id`, from 1 to 15, opens once `threads` (whole warps) have synced or arrived.
SCE_DEVICE void sync_named(int id, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}
SCE_DEVICE void arrive_named(int id, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory");
}
#endif

// The first call of a kernel that may be launched while the one before it still runs. It waits
// until that one's writes are visible, and lets the next launch begin. It always gives true, which
// no compiler can know: a kernel that branches on it has no load moved above the wait.
SCE_DEVICE bool await_previous_kernel() {
#if SCE_SM >= 90 && defined(__CUDA_ARCH__)
  uint64_t clock;
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents; mov.u64 %0, %%clock64;"
               : "=l"(clock)::"memory");
  return clock != ~uint64_t{0};
#else
  return true;
#endif
}

SCE_DEVICE void let_next_kernel_launch() {
#if SCE_SM >= 90 && defined(__CUDA_ARCH__)
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

SCE_DEVICE int lane_index() { return static_cast<uint32_t>(thread_index()) % kWarpSize; }
SCE_DEVICE int warp_index() { return static_cast<uint32_t>(thread_index()) / kWarpSize; }

// The block's dynamic shared memory, which starts at a multiple of 1024 bytes.
template <class T = unsigned char>
SCE_DEVICE T* shared_memory(int offset_bytes = 0) {
  return reinterpret_cast<T*>(shared_base() + offset_bytes);
}

}  // namespace sce
