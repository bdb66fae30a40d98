// Loads, stores, asynchronous copies, atomics and fences. T is any type of 1, 2, 4, 8 or 16 bytes,
// such as a Vector, at an address that is a multiple of its size. The emulator checks the bounds
// and alignment of every access made through these.
#pragma once

#include "strategy/device/common.cuh"

namespace sce::ptx {

// The unsigned type of T's size.
template <class T>
using Bits = Conditional<
    sizeof(T) == 1, uint8_t,
    Conditional<sizeof(T) == 2, uint16_t,
                Conditional<sizeof(T) == 4, uint32_t,
                            Conditional<sizeof(T) == 8, uint64_t, Vector<uint32_t, 4>>>>>;

template <int kCount, class T>
SCE_DEVICE const Vector<T, kCount>* as_vector(const T* pointer) {
  return reinterpret_cast<const Vector<T, kCount>*>(pointer);
}
template <int kCount, class T>
SCE_DEVICE Vector<T, kCount>* as_vector(T* pointer) {
  return reinterpret_cast<Vector<T, kCount>*>(pointer);
}

#ifdef SCE_EMULATE

template <class T>
T load_global(const T* from) {
  emulation::check_global(from, sizeof(T), sizeof(T), false);
  return *from;
}
template <class T>
void store_global(T* to, const T& value) {
  emulation::check_global(to, sizeof(T), sizeof(T), true);
  *to = value;
}
template <class T>
T load_streaming(const T* from) {
  return load_global(from);
}
template <class T>
void store_streaming(T* to, const T& value) {
  store_global(to, value);
}
template <class T>
T load_coherent(const T* from) {
  return load_global(from);
}
template <class T>
T load_ahead(const T* from) {
  return load_global(from);
}
inline void prefetch_l2(const void*) {}

inline uint32_t shared_address(const void* pointer) {
  return emulation::runtime->shared_address(pointer);
}
template <class T>
T load_shared(uint32_t address) {
  return *emulation::shared_pointer<T>(address, sizeof(T), sizeof(T));
}
template <class T>
void store_shared(uint32_t address, const T& value) {
  *emulation::shared_pointer<T>(address, sizeof(T), sizeof(T)) = value;
}
template <class T>
T load_shared(const T* from) {
  return load_shared<T>(shared_address(from));
}
template <class T>
void store_shared(T* to, const T& value) {
  store_shared(shared_address(to), value);
}

template <int kBytes>
void cp_async(uint32_t to, const void* from, int source_bytes = kBytes) {
  static_assert(kBytes == 4 || kBytes == 8 || kBytes == 16);
  if (source_bytes != 0) emulation::check_global(from, source_bytes, kBytes, false);
  emulation::runtime->copy_async(emulation::shared_pointer(to, kBytes, kBytes), from, kBytes,
                                 source_bytes);
}
inline void cp_async_commit() { emulation::runtime->commit_copies(); }
template <int kPendingGroups>
void cp_async_wait() {
  emulation::runtime->wait_copies(kPendingGroups);
}

template <class T>
T load_relaxed(const T* from) {
  const T value = load_global(from);
  emulation::poll(from, bit_cast<Bits<T>>(value));
  return value;
}
template <class T>
T load_acquire(const T* from) {
  return load_relaxed(from);
}
template <class T>
void store_relaxed(T* to, const T& value) {
  store_global(to, value);
}
template <class T>
void store_release(T* to, const T& value) {
  store_global(to, value);
}
inline void fence_device() {}
inline void fence_block() {}
inline void sleep_ns(uint32_t) {}

template <class T, class Update>
T atomic_update(T* target, const Update& update) {
  const T old = *target;
  const T next = update(old);
  const bool changes = bit_cast<Bits<T>>(old) != bit_cast<Bits<T>>(next);
  if (emulation::runtime->is_shared(target)) {
    store_shared(target, next);
  } else {
    emulation::check_global(target, sizeof(T), sizeof(T), changes);
    *target = next;
  }
  if (!changes) emulation::poll(target, bit_cast<Bits<T>>(old));
  return old;
}
template <class T>
T atomic_add(T* target, T value) {
  return atomic_update(target, [&](T old) { return old + value; });
}
template <class T>
T atomic_max(T* target, T value) {
  return atomic_update(target, [&](T old) { return max_of(old, value); });
}
template <class T>
T atomic_min(T* target, T value) {
  return atomic_update(target, [&](T old) { return min_of(old, value); });
}
template <class T>
T atomic_or(T* target, T value) {
  return atomic_update(target, [&](T old) { return old | value; });
}
template <class T>
T atomic_exchange(T* target, T value) {
  return atomic_update(target, [&](T) { return value; });
}
template <class T>
T atomic_compare_exchange(T* target, T expected, T value) {
  return atomic_update(target, [&](T old) { return old == expected ? value : old; });
}

#else

// Each spells one instruction for every size of T. `at` is the address operand.
#define SCE_PTX_LOAD(statement, opcode, at, ...)                           \
  if constexpr (sizeof(T) == 16) {                                         \
    Bits<T> bits;                                                          \
    statement(opcode ".v4.b32 {%0, %1, %2, %3}, [%4];"                     \
              : "=r"(bits[0]), "=r"(bits[1]), "=r"(bits[2]), "=r"(bits[3]) \
              : at __VA_ARGS__);                                           \
    return bit_cast<T>(bits);                                              \
  } else if constexpr (sizeof(T) == 8) {                                   \
    uint64_t bits;                                                         \
    statement(opcode ".b64 %0, [%1];" : "=l"(bits) : at __VA_ARGS__);      \
    return bit_cast<T>(bits);                                              \
  } else if constexpr (sizeof(T) == 4) {                                   \
    uint32_t bits;                                                         \
    statement(opcode ".b32 %0, [%1];" : "=r"(bits) : at __VA_ARGS__);      \
    return bit_cast<T>(bits);                                              \
  } else if constexpr (sizeof(T) == 2) {                                   \
    uint16_t bits;                                                         \
    statement(opcode ".b16 %0, [%1];" : "=h"(bits) : at __VA_ARGS__);      \
    return bit_cast<T>(bits);                                              \
  } else {                                                                 \
    uint32_t bits;                                                         \
    statement(opcode ".u8 %0, [%1];" : "=r"(bits) : at __VA_ARGS__);       \
    return bit_cast<T>(static_cast<uint8_t>(bits));                        \
  }

#define SCE_PTX_STORE(opcode, at, ...)                                                      \
  const auto bits = bit_cast<Bits<T>>(value);                                               \
  if constexpr (sizeof(T) == 16) {                                                          \
    asm volatile(opcode ".v4.b32 [%0], {%1, %2, %3, %4};" ::at, "r"(bits[0]), "r"(bits[1]), \
                 "r"(bits[2]), "r"(bits[3])__VA_ARGS__);                                    \
  } else if constexpr (sizeof(T) == 8) {                                                    \
    asm volatile(opcode ".b64 [%0], %1;" ::at, "l"(bits)__VA_ARGS__);                       \
  } else if constexpr (sizeof(T) == 4) {                                                    \
    asm volatile(opcode ".b32 [%0], %1;" ::at, "r"(bits)__VA_ARGS__);                       \
  } else if constexpr (sizeof(T) == 2) {                                                    \
    asm volatile(opcode ".b16 [%0], %1;" ::at, "h"(bits)__VA_ARGS__);                       \
  } else {                                                                                  \
    asm volatile(opcode ".u8 [%0], %1;" ::at, "r"(uint32_t{bits})__VA_ARGS__);              \
  }

// The compiler keeps an access of one of its own vector types whole, where it may split a struct.
template <class T>
using Native = Conditional<sizeof(T) == 16, uint4, Conditional<sizeof(T) == 8, uint2, Bits<T>>>;

template <class T>
SCE_DEVICE T load_global(const T* from) {
  const Native<T> bits = *reinterpret_cast<const Native<T>*>(from);
  return bit_cast<T>(bits);
}
template <class T>
SCE_DEVICE void store_global(T* to, const T& value) {
  *reinterpret_cast<Native<T>*>(to) = bit_cast<Native<T>>(value);
}
// For data that this kernel reads once and never writes: first in line for eviction.
template <class T>
SCE_DEVICE T load_streaming(const T* from) {
  SCE_PTX_LOAD(asm, "ld.global.cs.nc", "l"(from));
}
// Also for such data. It is not moved past a later barrier, and L2 fetches its whole line.
template <class T>
SCE_DEVICE T load_ahead(const T* from) {
#if SCE_SM >= 80
  SCE_PTX_LOAD(asm volatile, "ld.global.L1::no_allocate.L2::128B", "l"(from), : "memory");
#else
  return load_global(from);
#endif
}
// For data that this kernel does not touch again.
template <class T>
SCE_DEVICE void store_streaming(T* to, const T& value) {
  SCE_PTX_STORE("st.global.cs", "l"(to));
}
// Reads from L2, and so sees what another block wrote before a flag that has been acquired.
template <class T>
SCE_DEVICE T load_coherent(const T* from) {
  SCE_PTX_LOAD(asm volatile, "ld.global.cg", "l"(from), : "memory");
}
SCE_DEVICE void prefetch_l2(const void* at) { asm volatile("prefetch.global.L2 [%0];" ::"l"(at)); }

// The 32-bit address that PTX's shared-memory instructions take.
SCE_DEVICE uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}
template <class T>
SCE_DEVICE T load_shared(uint32_t address) {
  SCE_PTX_LOAD(asm volatile, "ld.shared", "r"(address), : "memory");
}
template <class T>
SCE_DEVICE void store_shared(uint32_t address, const T& value) {
  SCE_PTX_STORE("st.shared", "r"(address), : "memory");
}
// Through a pointer, the compiler is free to reorder and merge accesses.
template <class T>
SCE_DEVICE T load_shared(const T* from) {
  return load_global(from);
}
template <class T>
SCE_DEVICE void store_shared(T* to, const T& value) {
  store_global(to, value);
}

// Starts a copy to shared memory of `source_bytes`, filled up with zeros to `kBytes` (4, 8 or 16).
// Before sm_80 the copy is made at once, and `source_bytes` must be 0 or `kBytes`.
template <int kBytes>
SCE_DEVICE void cp_async(uint32_t to, const void* from, int source_bytes = kBytes) {
#if SCE_SM >= 80
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
                 "r"(source_bytes)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(to), "l"(from), "n"(kBytes),
                 "r"(source_bytes)
                 : "memory");
  }
#else
  using Words = Vector<uint32_t, kBytes / 4>;
  store_shared(to, source_bytes != 0 ? load_global(static_cast<const Words*>(from)) : Words{});
#endif
}
// Closes a group of this thread's copies.
SCE_DEVICE void cp_async_commit() {
#if SCE_SM >= 80
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}
// Waits for all but this thread's newest `kPendingGroups` groups.
template <int kPendingGroups>
SCE_DEVICE void cp_async_wait() {
#if SCE_SM >= 80
  asm volatile("cp.async.wait_group %0;" ::"n"(kPendingGroups) : "memory");
#endif
}

// Flags between blocks, of at most 8 bytes. A spin loop must read through one of these or an
// atomic.
template <class T>
SCE_DEVICE T load_relaxed(const T* from) {
  SCE_PTX_LOAD(asm volatile, "ld.relaxed.gpu.global", "l"(from), : "memory");
}
template <class T>
SCE_DEVICE T load_acquire(const T* from) {
  SCE_PTX_LOAD(asm volatile, "ld.acquire.gpu.global", "l"(from), : "memory");
}
template <class T>
SCE_DEVICE void store_relaxed(T* to, const T& value) {
  SCE_PTX_STORE("st.relaxed.gpu.global", "l"(to), : "memory");
}
template <class T>
SCE_DEVICE void store_release(T* to, const T& value) {
  SCE_PTX_STORE("st.release.gpu.global", "l"(to), : "memory");
}
SCE_DEVICE void fence_device() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }
SCE_DEVICE void fence_block() { asm volatile("fence.acq_rel.cta;" ::: "memory"); }
SCE_DEVICE void sleep_ns(uint32_t duration_ns) { __nanosleep(duration_ns); }

// Relaxed, on global or shared memory, for the types that CUDA's atomics take. Each returns the
// old value.
template <class T>
SCE_DEVICE T atomic_add(T* target, T value) {
  return atomicAdd(target, value);
}
template <class T>
SCE_DEVICE T atomic_max(T* target, T value) {
  return atomicMax(target, value);
}
template <class T>
SCE_DEVICE T atomic_min(T* target, T value) {
  return atomicMin(target, value);
}
template <class T>
SCE_DEVICE T atomic_or(T* target, T value) {
  return atomicOr(target, value);
}
template <class T>
SCE_DEVICE T atomic_exchange(T* target, T value) {
  return atomicExch(target, value);
}
template <class T>
SCE_DEVICE T atomic_compare_exchange(T* target, T expected, T value) {
  return atomicCAS(target, expected, value);
}

#endif

// Keeps the larger key in global memory, comparing them without their sign.
SCE_DEVICE void max_global(int32_t* to, int32_t key) {
  atomic_max(reinterpret_cast<uint32_t*>(to), static_cast<uint32_t>(key));
}
template <int kCount>
SCE_DEVICE void max_global(Vector<int32_t, kCount>* to, const Vector<int32_t, kCount>& keys) {
  SCE_UNROLL
  for (int i = 0; i < kCount; ++i) max_global(&(*to)[i], keys[i]);
}

// Adds to global memory atomically, each float by itself.
SCE_DEVICE void add_global(float* to, float value) { atomic_add(to, value); }
template <int kCount>
SCE_DEVICE void add_global(Vector<float, kCount>* to, const Vector<float, kCount>& value) {
#if SCE_SM >= 90 && defined(__CUDA_ARCH__)
  if constexpr (kCount == 4) {
    asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(to), "f"(value[0]),
                 "f"(value[1]), "f"(value[2]), "f"(value[3])
                 : "memory");
    return;
  }
#elif defined(SCE_EMULATE)
  emulation::check_global(to, sizeof value, sizeof value, true);
#endif
  SCE_UNROLL
  for (int i = 0; i < kCount; ++i) atomic_add(&to->lanes[i], value[i]);
}

template <int kBytes>
SCE_DEVICE void cp_async(void* to, const void* from, int source_bytes = kBytes) {
  cp_async<kBytes>(shared_address(to), from, source_bytes);
}

}  // namespace sce::ptx
