// The choices of where a graph is cut.
#pragma once

#include <algorithm>
#include <cstdint>
#include <set>
#include <utility>
#include <vector>

namespace sce {

// When pointwise work before a contraction, convolution or window gets a buffer of its own.
enum class MaterializePrologue : uint8_t {
  kWhenCheaper,  // If it is costly and would be recomputed, or an earlier region can store it.
  kAlways,
  kUnlessCheap,  // Only if it is costly and would be recomputed.
};

// The search treats these as genes. The defaults give the fusion that always pays.
struct PartitionOptions {
  // Off: each operator of the graph that computes something writes its result to memory.
  bool fuse_pointwise = true;
  // Off: each reduction is a region of its own.
  bool fuse_reductions = true;
  // Off: attention is a product, a softmax and a product, with its scores in memory.
  bool fuse_attention = true;
  MaterializePrologue materialize_prologue = MaterializePrologue::kWhenCheaper;
  // Pointwise work after a product or a convolution is left to the region that reads it.
  bool separate_epilogues = false;
  // A product or a convolution itself takes the statistics of the norm that follows it, the pool,
  // or the sum, maximum or minimum.
  bool fold_norms = false;
  bool fold_pools = false;
  bool fold_reductions = false;
  // A convolution takes the softmax or norm over its own channels.
  bool fold_channel_rows = false;
  // With fold_norms, a shallow convolution runs once for the statistics and again for its results.
  bool recompute_convolutions = false;
  // A window or a float32 convolution applies the norm before it to the values that it loads.
  bool norms_in_loaders = false;
  // A pointwise convolution computes the depthwise one before it as it loads.
  bool fold_depthwise = false;
  // A sum of a product's or convolution's results is taken of its operands first.
  bool reorder_sums = false;
  // The second dimension of an intermediate, or the first of two, is the contiguous one.
  bool channels_last = false;
  // A 16-bit result that has its channels last in PyTorch is written so.
  bool channels_last_results = false;
  // Products of one operand with several frozen matrices are one product.
  bool join_projections = false;
  // 16-bit products of one operand with several matrices, each where it lies, are one region.
  bool join_siblings = false;
  // A shallow product whose result is only the first operand of a narrow one shares its kernel.
  bool chain_products = false;
  // The anchors that PyTorch runs, numbered as in Program::anchors.
  std::set<int> in_pytorch;
  // Options that single layers go without, by their anchors.
  using Switch = bool PartitionOptions::*;
  std::vector<std::pair<Switch, int>> left_out;

  bool At(Switch option, int anchor) const {
    return this->*option && std::ranges::count(left_out, std::pair(option, anchor)) == 0;
  }

  bool operator==(const PartitionOptions&) const = default;
};

}  // namespace sce
