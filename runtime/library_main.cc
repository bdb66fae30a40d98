// The launcher as a shared library for Python, which every exported Python file holds a copy of.
// runtime/python/sce_runtime/launcher.py declares these functions.

#include <new>

#include "runtime/launcher.h"

using sce::cuda::Address;
using sce::cuda::Result;
using sce::runtime::KernelShape;
using sce::runtime::Launcher;
using sce::runtime::Place;

#pragma GCC visibility push(default)
extern "C" {

// Null if the driver is too old.
Launcher* sce_new(sce::cuda::Resolver resolve) {
  sce::cuda::LaunchApi api{};
  void* memory = api.Load(resolve) ? malloc(sizeof(Launcher)) : nullptr;
  return memory != nullptr ? new (memory) Launcher(api) : nullptr;
}

void sce_delete(Launcher* launcher) {
  launcher->~Launcher();
  free(launcher);
}

void sce_require_aligned(Launcher* launcher, const Place* place) {
  launcher->RequireAligned(*place);
}

void sce_clear(Launcher* launcher, const Place* places) { launcher->Clear(places[0], places[1]); }

void sce_carry(Launcher* launcher, const Place* places) {
  launcher->Carry(places[0], places[1], places[2]);
}

Result sce_add(Launcher* launcher, sce::cuda::Function function, const KernelShape* shape,
               const Place* places, size_t count) {
  return launcher->Add(function, *shape, places, count);
}

Result sce_run(Launcher* launcher, const Address* bases, sce::cuda::Stream stream) {
  return launcher->Run(bases, stream);
}
}
#pragma GCC visibility pop
