// The part of the CUDA driver that sce uses. It is loaded at run time, so the program builds with
// no toolkit and starts with no driver.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace sce::cuda {

// The layouts and values are those of cuda.h.
using Result = int;
using Address = unsigned long long;
using Context = struct OpaqueContext*;
using Module = struct OpaqueModule*;
using Function = struct OpaqueFunction*;
using Stream = struct OpaqueStream*;
using Event = struct OpaqueEvent*;
struct IpcHandle {
  char bytes[64];
};

struct LaunchAttribute {
  int id;
  alignas(8) int value[16];
};
struct LaunchConfig {
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  Stream stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};

inline constexpr LaunchAttribute kProgrammaticStreamSerialization = {6, {1}};
inline constexpr Result kSuccess = 0;
inline constexpr int kMaxDynamicSharedBytes = 8;
inline constexpr int kNonPortableClusterSizeAllowed = 14;
inline constexpr unsigned kIpcLazyEnablePeerAccess = 1;

// Thread-safe. The library stays loaded until the process ends.
struct Driver {
  // Loads and initializes it. Throws EnvironmentError.
  Driver();

  // Such as "CUDA_ERROR_ILLEGAL_ADDRESS".
  std::string NameOf(Result result) const;

  Result (*get_error_name)(Result, const char**);
  Result (*device_get_count)(int*);
  Result (*device_get)(int*, int ordinal);
  Result (*primary_context_retain)(Context*, int device);
  Result (*context_set_current)(Context);
  Result (*context_synchronize)();
  Result (*mem_alloc)(Address*, size_t);
  Result (*memset_async)(Address, unsigned char, size_t, Stream);
  Result (*ipc_open)(Address*, IpcHandle, unsigned flags);
  Result (*ipc_close)(Address);
  Result (*module_load)(Module*, const char* path);
  Result (*module_unload)(Module);
  Result (*module_get_function)(Function*, Module, const char* name);
  Result (*function_set_attribute)(Function, int attribute, int value);
  Result (*launch)(const LaunchConfig*, Function, void** parameters, void** extra);
  Result (*event_create)(Event*, unsigned flags);
  Result (*event_record)(Event, Stream);
  Result (*event_query)(Event);
  Result (*event_elapsed_ms)(float*, Event start, Event end);
};

}  // namespace sce::cuda
