// The primitives from which host models of PTX instructions are built. Each CUDA thread is a fiber
// that runs until it waits, so a model needs no locks.
#pragma once

#include "strategy/device/emulation_abi.cuh"

namespace sce::emulation {

static thread_local Runtime* runtime;

inline const ThreadInfo& self() { return *runtime->current; }

// Ends the run as a fault of the kernel.
[[noreturn]] inline void fail(const char* message) {
  runtime->stop(message, false);
  __builtin_trap();
}

// Ends the run as unverified: `what` has no model.
[[noreturn]] inline void unmodelled(const char* what) {
  runtime->stop(what, true);
  __builtin_trap();
}

// Lets other threads run until `holds()`, which must only read memory: it is called from outside
// this thread. `what` names the wait if it ends in deadlock.
template <class Predicate>
void wait_until(const Predicate& holds, const char* what) {
  const auto call = [](const void* closure) -> bool {
    return (*static_cast<const Predicate*>(closure))();
  };
  runtime->wait_until(call, &holds, what);
}

// For a read that may sit in a spin loop and has just seen `value` at `address`: lets others run.
inline void poll(const void* address, unsigned long long value) { runtime->poll(address, value); }

// Waits for the lanes in `mask`, and returns every lane's value, indexed by lane and valid until
// this thread's next exchange. Lanes that have exited or are outside the mask read as poison.
template <class T>
const T* warp_exchange(const T& mine, unsigned mask = ~0u, unsigned* present = nullptr) {
  static_assert(sizeof(T) <= kMaxExchangeBytes);
  return static_cast<const T*>(runtime->exchange(mask, &mine, sizeof(T), present));
}

template <class T>
inline char state_key;

// One T, all zero at first, for each thread or block. No constructor runs.
template <class T>
T& thread_state() {
  return *static_cast<T*>(runtime->thread_state(&state_key<T>, sizeof(T)));
}
template <class T>
T& block_state(int cluster_rank = self().cluster_rank) {
  return *static_cast<T*>(runtime->block_state(&state_key<T>, sizeof(T), cluster_rank));
}

// Fails the run unless the bytes are aligned and within one buffer, which a write may change.
inline void check_global(const void* pointer, long long bytes, int alignment, bool write) {
  runtime->check_global(pointer, bytes, alignment, write);
}

// The bytes at a shared address, this block's or a peer's. Fails the run unless they are aligned
// and within the shared memory of a block that is still running.
template <class T = unsigned char>
T* shared_pointer(unsigned address, int bytes = sizeof(T), int alignment = alignof(T)) {
  return static_cast<T*>(runtime->shared_pointer(address, bytes, alignment));
}

template <class... Pointers>
void call_kernel(void (*kernel)(Pointers...), void* const* buffers) {
  // A braced list is evaluated from left to right, which a call's arguments are not.
  struct Call {
    Call(void (*target)(Pointers...), Pointers... pointers) { target(pointers...); }
  };
  Call{kernel, reinterpret_cast<Pointers>(*buffers++)...};
}

}  // namespace sce::emulation

#define SCE_EMULATOR_ENTRY(kernel)                                           \
  extern "C" __attribute__((visibility("default"))) void sce_emulator_entry( \
      sce::emulation::Runtime* runtime, void* const* buffers) {              \
    sce::emulation::runtime = runtime;                                       \
    sce::emulation::call_kernel(kernel, buffers);                            \
  }
