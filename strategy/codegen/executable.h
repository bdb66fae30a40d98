// Compiled kernels and the order to launch them in: all that a runner needs.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <variant>
#include <vector>

#include "strategy/ir/program.h"

namespace sce {

struct KernelResources {
  int registers = 0;
  int64_t spill_bytes = 0;
  int64_t stack_bytes = 0;
};

struct Launch {
  std::filesystem::path binary;  // A cubin, or a shared object for the emulator.
  std::string entry;
  std::vector<int> buffers;  // The entry point takes one pointer for each.
  int64_t blocks = 1;
  int threads = 1;
  int cluster_blocks = 1;  // Also compiled into the cubin, so a plain launch is enough.
  int64_t shared_bytes = 0;
  KernelResources resources;
  // It may begin before the previous kernel has ended, and itself waits for that one.
  bool overlaps = false;
};

using Step = std::variant<Launch, FallbackRegion>;

// One call clears the kZeroed buffers, then takes the steps in order on one stream.
struct Executable {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
};

std::string ToJson(const Executable& executable);
Executable ExecutableFromJson(const std::string& json);

}  // namespace sce
