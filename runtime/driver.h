// The part of the CUDA driver that launching needs. It is found at run time, so nothing here needs
// the toolkit. Exported CUDA files hold this header, and it must stay C++17.
#pragma once

#include <stddef.h>

namespace sce::cuda {

// The layouts and values are those of cuda.h.
using Result = int;
using Address = unsigned long long;
using Context = struct OpaqueContext*;
using Function = struct OpaqueFunction*;
using Stream = struct OpaqueStream*;
using Graph = struct OpaqueGraph*;
using GraphNode = struct OpaqueGraphNode*;
using GraphExec = struct OpaqueGraphExec*;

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
struct KernelNodeParameters {
  Function function;
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  void** arguments;
  void** extra;
  void* kernel;
  Context context;
};

inline constexpr Result kSuccess = 0;
inline constexpr Result kOutOfMemory = 2;
inline constexpr Result kLaunchOutOfResources = 701;
inline constexpr Result kMisalignedAddress = 716;
inline constexpr int kClusterDimension = 4;
inline constexpr int kProgrammaticStreamSerialization = 6;
inline constexpr int kMaxDynamicSharedBytes = 8;
inline constexpr int kNonPortableClusterSizeAllowed = 14;
inline constexpr unsigned kNonBlockingStream = 1;
inline constexpr int kRelaxedCapture = 2;

// Gives the address of one of the driver's functions, or null.
using Resolver = void* (*)(const char* name);

// Thread-safe.
struct LaunchApi {
  // False if the driver lacks a function, as those before CUDA 12 do.
  bool Load(Resolver resolve) {
    bool complete = true;
    const auto find = [&](auto& function, const char* name) {
      function = reinterpret_cast<decltype(+function)>(resolve(name));
      complete &= function != nullptr;
    };
    find(context_get_current, "cuCtxGetCurrent");
    find(context_set_current, "cuCtxSetCurrent");
    find(function_get_attribute, "cuFuncGetAttribute");
    find(function_set_attribute, "cuFuncSetAttribute");
    find(resident_blocks, "cuOccupancyMaxActiveBlocksPerMultiprocessor");
    find(resident_clusters, "cuOccupancyMaxActiveClusters");
    find(launch, "cuLaunchKernelEx");
    find(memset_async, "cuMemsetD8Async");
    find(copy_async, "cuMemcpyDtoDAsync_v2");
    find(stream_create, "cuStreamCreate");
    find(stream_destroy, "cuStreamDestroy_v2");
    find(stream_is_capturing, "cuStreamIsCapturing");
    find(begin_capture, "cuStreamBeginCapture_v2");
    find(capture_info, "cuStreamGetCaptureInfo_v2");
    find(end_capture, "cuStreamEndCapture");
    find(graph_instantiate, "cuGraphInstantiateWithFlags");
    find(graph_set_kernel, "cuGraphExecKernelNodeSetParams_v2");
    find(graph_launch, "cuGraphLaunch");
    find(graph_exec_destroy, "cuGraphExecDestroy");
    find(graph_destroy, "cuGraphDestroy");
    return complete;
  }

  Result (*context_get_current)(Context*);
  Result (*context_set_current)(Context);
  Result (*function_get_attribute)(int*, int attribute, Function);
  Result (*function_set_attribute)(Function, int attribute, int value);
  Result (*resident_blocks)(int*, Function, int threads, size_t shared_bytes);
  Result (*resident_clusters)(int*, Function, const LaunchConfig*);
  Result (*launch)(const LaunchConfig*, Function, void** arguments, void** extra);
  Result (*memset_async)(Address, unsigned char, size_t, Stream);
  Result (*copy_async)(Address to, Address from, size_t, Stream);
  Result (*stream_create)(Stream*, unsigned flags);
  Result (*stream_destroy)(Stream);
  Result (*stream_is_capturing)(Stream, int* status);
  Result (*begin_capture)(Stream, int mode);
  Result (*capture_info)(Stream, int* status, unsigned long long* id, Graph*,
                         const GraphNode** last_nodes, size_t* count);
  Result (*end_capture)(Stream, Graph*);
  Result (*graph_instantiate)(GraphExec*, Graph, unsigned long long flags);
  Result (*graph_set_kernel)(GraphExec, GraphNode, const KernelNodeParameters*);
  Result (*graph_launch)(GraphExec, Stream);
  Result (*graph_exec_destroy)(GraphExec);
  Result (*graph_destroy)(Graph);
};

}  // namespace sce::cuda
