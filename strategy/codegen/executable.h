// Compiled kernels and the order to launch them in: pb::Program as plain values.
#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <string>
#include <variant>
#include <vector>

#include "strategy/ir/graph.h"
#include "strategy/ir/program.h"

namespace sce {
namespace pb {
class Program;
}

struct KernelResources {
  int registers = 0;
  int64_t spill_bytes = 0;
  int64_t stack_bytes = 0;
};

struct Launch {
  std::filesystem::path binary;  // A cubin, or a shared object for the emulator.
  std::string entry;
  std::vector<int> buffers;  // The entry point takes one pointer for each.
  Extent blocks = 1;
  int threads = 1;
  int cluster_blocks = 1;  // Also compiled into the cubin, so a plain launch is enough.
  int64_t shared_bytes = 0;
  KernelResources resources;
  // It may begin before the previous kernel has ended, and itself waits for that one.
  bool overlaps = false;
  Shape sizes;  // The entry point takes these after its pointers.
};

using Step = std::variant<Launch, FallbackRegion>;

// One call clears the kZeroed buffers, then takes the steps in order on one stream.
struct Executable {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  // With frozen weights, so many of the first steps are taken only once, after the kPrepared
  // buffers have got their first values. The other steps read no frozen input.
  size_t preparing_steps = 0;
  bool checks_indices = false;  // Whether an index that is out of range stops a kernel.
  std::vector<Checkpoint> checkpoints;

  bool IsPrepared() const {
    return std::ranges::count(buffers, BufferRole::kPrepared, &Buffer::role) > 0;
  }
};

// The graph's inputs, then its outputs as the kernels write them.
std::vector<TensorType> InterfaceOf(const Executable& executable, const Graph& graph);

// For one call. Without values, it is for the hints.
Executable Bind(Executable executable, SymbolValues values = {});

// Lays the scratch buffers out in one arena, and the prepared ones in another.
struct Arenas {
  explicit Arenas(const std::vector<Buffer>& buffers);

  Shape offsets_bytes;  // Of each buffer in its own.
  Extent scratch_bytes;
  Extent prepared_bytes;
};

// Sizes that vary have their hints. Include runtime/program.h to use the result.
pb::Program ToProto(const Executable& executable);
// This one has formulas for them. It also says how the caller's tensors are laid out, and names no
// binary.
pb::Program ToProto(const Executable& executable, const Graph& graph);

std::string ToJson(const Executable& executable);
// Throws InputError.
Executable ExecutableFromJson(const std::string& json);

}  // namespace sce
