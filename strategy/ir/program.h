// A problem's graph, cut into regions that run one after another over flat buffers.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "strategy/ir/partition_options.h"
#include "strategy/ir/region.h"

namespace sce {

enum class BufferRole : uint8_t {
  kInput,    // Never written. Parameters and module buffers are inputs too.
  kOutput,   // Dense and row-major. A module buffer's new value is an output too.
  kScratch,  // Holds anything at the start of a call.
  kZeroed,   // Scratch that is cleared at the start of each call, inside the timed part.
};

// Every buffer starts at a multiple of 256 bytes. A view's offset is part of its index expressions.
struct Buffer {
  std::string name;  // A C identifier, unique in the program.
  BufferRole role;
  DType type;
  int64_t elements;
  // Of an output that is only partly written: the input whose values it starts with. No region
  // reads that input, so the two may be the same memory.
  int overwrites = -1;
};

struct Program {
  // The graph's inputs in order, then its outputs in order, then intermediates.
  std::vector<Buffer> buffers;
  std::vector<Region> regions;
  // How it was cut, less the options that are off by default and changed nothing.
  PartitionOptions cut;
};

}  // namespace sce
