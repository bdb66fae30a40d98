// The work that any kernel for a graph must do, whatever its strategy.
#pragma once

#include <cstdint>
#include <optional>

#include "strategy/ir/graph.h"
#include "strategy/ir/program.h"

namespace sce {

struct Work {
  // Bytes of the inputs that the outputs depend on. Never too high: where the count depends on the
  // data (a gather, a choice between two tensors) or cannot be worked out, it is a lower bound.
  int64_t read_bytes = 0;
  int64_t written_bytes = 0;
  // Two for each multiply-add of the dense matrix products and convolutions.
  double contraction_flops = 0;
  // Whether the graph has a matrix product, convolution or attention, however it is lowered.
  bool has_contraction = false;
  // The part of read_bytes that is made from frozen weights. A rewrite may make it far smaller.
  int64_t constant_bytes = 0;

  // The parts of contraction_flops whose operands have 16 bits, and 8.
  double sixteen_bit_flops = 0;
  double eight_bit_flops = 0;

  void AddFlops(double flops, DType operand_type) {
    contraction_flops += flops;
    if (SizeOf(operand_type) == 2) sixteen_bit_flops += flops;
    if (SizeOf(operand_type) == 1) eight_bit_flops += flops;
  }
  int64_t LeastBytes() const { return read_bytes + written_bytes; }
};

// Pure and thread-safe.
Work CountWork(const Graph& graph);
// Of one region, as if all that it reads and writes were in the device's memory. Nothing for a
// region that PyTorch runs.
std::optional<Work> CountWork(const Program& program, size_t region);

}  // namespace sce
