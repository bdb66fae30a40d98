// A problem's graph, cut into regions that run one after another over flat buffers.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "strategy/ir/graph.h"
#include "strategy/ir/partition_options.h"
#include "strategy/ir/region.h"

namespace sce {

enum class BufferRole : uint8_t {
  kInput,     // Never written. Parameters and module buffers are inputs too.
  kOutput,    // Dense. A module buffer's new value is an output too.
  kScratch,   // Holds anything at the start of a call.
  kZeroed,    // Scratch that is cleared at the start of each call, inside the timed part.
  kPrepared,  // Cleared and filled once, from frozen weights. Calls only read it.
  kReturned,  // A result of one of PyTorch's steps, which stays where PyTorch has put it.
};

// Every buffer starts at a multiple of 256 bytes. A view's offset is part of its index expressions.
struct Buffer {
  std::string name;  // A C identifier, unique in the program.
  BufferRole role;
  DType type;
  Extent elements;
  // Of an output that is only partly written: the input whose values it starts with. No region
  // reads that input, so the two may be the same memory. Of a zeroed or prepared buffer: the one
  // whose values it starts with in place of zeros.
  int overwrites = -1;
  bool constant = false;  // It is a frozen weight, or made from those alone.
  // Of an output that is not row-major; else empty.
  Shape shape;
  Shape strides;
};

// A buffer that holds the result of one of Graph::calls, where the judge can look at it.
struct Checkpoint {
  std::string call;
  int buffer;
  TensorType layout;
  int steps = 0;  // In an Executable: how many steps a call has taken by then.
};

struct Program {
  // The graph's inputs in order, then its outputs in order, then intermediates.
  std::vector<Buffer> buffers;
  std::vector<Region> regions;
  // For each region, the operation that its anchor comes from, as the index of that one's first
  // result in Graph::tensors; -1 for a map, and for a region that runs only once.
  std::vector<int> anchors;
  std::vector<int> lines;  // For each region, that of the operation which it begins with.
  std::vector<Checkpoint> checkpoints;
  // How it was cut, less the options that are off by default and changed nothing.
  PartitionOptions cut;
  Shape sizes;  // Those that each call gives, as in SizeRanges.
};

}  // namespace sce
