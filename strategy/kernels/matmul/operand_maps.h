// How tensor maps describe a product's operands where the operands' own strides do not.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "strategy/ir/region.h"

namespace sce::tensor {

// A convolution's input. Each 64 rows of the operand are a box of positions, and each 64 steps of k
// are neighbouring channels at one tap. The arrays are over width, height and images.
struct Patches {
  int64_t channels;
  int64_t offset;  // Of the first value, in elements.
  std::array<Extent, 3> extents;
  std::array<int64_t, 3> strides;  // In elements.
  std::array<int64_t, 3> box;      // Their product is 64.
  std::array<int64_t, 2> steps;    // The convolution's strides.
  // Over (batch, panel of m, panel of k): the first channel, and the first position, which may lie
  // in the padding.
  std::array<Expr, 4> place;
};

// One sibling's weights.
struct WeightMatrix {
  int buffer;
  int64_t offset;  // In elements.
  int64_t columns;
  int64_t line_bytes;
  int64_t batch_bytes;
};

// Weights that data picks for each batch, among `count`. Both are over the batch alone.
struct PickedWeights {
  Expr index;
  Expr present;  // Where it does not hold, the weights are zero, and nothing is multiplied.
  int64_t count;
};

// The first operand's rows, where data says for each batch at which of `count` rows they begin.
struct PickedRows {
  Expr first;  // Over the batch alone.
  Extent count;
};

// The factors of the operands, each over its operand's coordinates.
struct BlockScales {
  Expr a;
  Expr b;
};

struct OperandMaps {
  std::optional<Patches> patches;  // Of the first operand.
  // If any, the second operand is these side by side. If `gated`, there are two with the same
  // columns, and each fills half of a tile.
  std::vector<WeightMatrix> parts;
  bool gated = false;
  std::optional<PickedWeights> picked;
  std::optional<PickedRows> rows;  // Only with picked weights.
  std::optional<BlockScales> scales;
};

// A product whose operands' expressions give only their layout, and what else says where they lie.
struct MappedProduct {
  ContractRegion product;
  OperandMaps maps;
};

// Each is empty unless the product has that form.
std::optional<MappedProduct> WithWeightsPicked(const ContractRegion& product);
std::optional<MappedProduct> WithScalesApart(const ContractRegion& product);

}  // namespace sce::tensor
