// The part of the CUDA driver that sce uses. It is loaded at run time, so the program builds with
// no toolkit and starts with no driver.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "runtime/driver.h"

namespace sce::cuda {

// The layouts and values are those of cuda.h.
using Module = struct OpaqueModule*;
using Event = struct OpaqueEvent*;
struct IpcHandle {
  char bytes[64];
};

inline constexpr Result kDeviceUnavailable = 46;
inline constexpr unsigned kIpcLazyEnablePeerAccess = 1;

// Thread-safe. The library stays loaded until the process ends.
struct Driver : LaunchApi {
  // Loads and initializes it. Throws EnvironmentError.
  Driver();

  // Such as "CUDA_ERROR_ILLEGAL_ADDRESS".
  std::string NameOf(Result result) const;

  Result (*get_error_name)(Result, const char**);
  Result (*device_get_count)(int*);
  Result (*device_get)(int*, int ordinal);
  Result (*primary_context_retain)(Context*, int device);
  Result (*context_synchronize)();
  Result (*mem_alloc)(Address*, size_t);
  Result (*copy_to_host)(void*, Address, size_t);
  Result (*ipc_open)(Address*, IpcHandle, unsigned flags);
  Result (*ipc_close)(Address);
  Result (*module_load)(Module*, const char* path);
  Result (*module_unload)(Module);
  Result (*module_get_function)(Function*, Module, const char* name);
  Result (*event_create)(Event*, unsigned flags);
  Result (*event_record)(Event, Stream);
  Result (*event_query)(Event);
  Result (*event_elapsed_ms)(float*, Event start, Event end);
};

}  // namespace sce::cuda
