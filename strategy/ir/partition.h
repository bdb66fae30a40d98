// Lowers a graph and cuts it into regions.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "strategy/ir/graph.h"
#include "strategy/ir/program.h"

namespace sce {

// Pure and thread-safe. An operator with no lowering becomes a FallbackRegion. No region has an
// extent of zero, so a graph whose outputs are all empty gives no regions.
Program Partition(const Graph& graph, const PartitionOptions& options = {});

// The operators that PyTorch runs, each once, in order of first use.
std::vector<std::string> FallbackOps(const Program& program);

// One region with only its own buffers, numbered in the order of their first use.
struct RegionAlone {
  RegionAlone(const Program& whole, size_t region);

  Program program;           // Its buffers are named input0, output1 and so on.
  std::vector<int> buffers;  // Their numbers in the whole.
};

// For each region, a number that it shares with those that differ only in which buffers they use.
std::vector<uint64_t> RegionKeys(const Program& program);

// Buffers and regions as text, for people and tests.
std::string ToString(const Program& program);

}  // namespace sce
