#include <algorithm>

#include "strategy/kernels/matmul/contraction.h"
#include "strategy/kernels/matmul/matmul_kernels.h"

namespace sce::tensor {

std::vector<TechniqueSpec> ContractionTechniques(const ScheduleContext& context,
                                                 const ContractRegion& product) {
  const bool tensor = TensorCoresTake(context.target, product.operand_type);
  // Packing an operand that repeats its source, as a convolution's windows do, could fill the card.
  const auto packs = [&](bool first) {
    constexpr double kSmallBytes = 1 << 28;
    const MatmulOperand operand(context, product, first);
    const auto bytes = static_cast<double>(operand.panels * kPanelBytes);
    return tensor && bytes <= std::max(2 * operand.bytes, kSmallBytes);
  };
  // Partial sums are written and read back once for every split.
  constexpr int64_t kMaxPartialSums = int64_t{1} << 26;
  std::vector<int64_t> ways = {2, 3, 4, 6, 8, 11, 16, 22, 33, 66};
  const int64_t sums = product.batch * product.m * product.n;
  while (ways.size() > 1 && ways.back() * sums > kMaxPartialSums) ways.pop_back();
  const std::vector<int64_t> sides = {16, 32, 64, 128, 192, 256};

  std::vector<TechniqueSpec> specs = {
      {.name = "block_tile",
       .group = GeneGroup::kTiling,
       .relieves = Bound::kMemory,
       .summary = "Each block computes m by n sums in registers, from tiles in shared memory.",
       .parameters = {{"m", sides}, {"n", sides}},
       .required = true},
      {.name = "padded_tiles",
       .group = GeneGroup::kSharedLayout,
       .relieves = Bound::kLatency,
       .summary = "Pads the rows of shared tiles against bank conflicts.",
       .condition = "no tensor cores"},
      {.name = "swizzled_panels",
       .group = GeneGroup::kSharedLayout,
       .relieves = Bound::kLatency,
       .summary = "Stores operands with a 128-byte swizzle against bank conflicts.",
       .condition = "tensor cores",
       .applies = tensor},
      {.name = "pack_a",
       .group = GeneGroup::kLoading,
       .relieves = Bound::kCompute,
       .summary = "Converts the first operand once, in a pass of its own, not in every tile.",
       .condition = "tensor cores, and a packed operand not much larger than its source",
       .applies = packs(true)},
      {.name = "pack_b",
       .group = GeneGroup::kLoading,
       .relieves = Bound::kCompute,
       .summary = "Converts the second operand once, in a pass of its own, not in every tile.",
       .condition = "tensor cores, and a packed operand not much larger than its source",
       .applies = packs(false)},
      {.name = "direct_copy",
       .group = GeneGroup::kLoading,
       .relieves = Bound::kCompute,
       .summary = "Copies operands from their source straight into shared memory: with bulk_copy "
                  "through tensor maps, and else with cp.async.",
       .condition = "tensor cores, and both operands 16-bit and aligned in memory",
       .applies = tensor && MatmulOperand(context, product, true).copyable &&
                  MatmulOperand(context, product, false).copyable,
       .ptx_evidence = R"(cp\.async\.(cg|bulk\.tensor))"},
      {.name = "prefetch_panels",
       .group = GeneGroup::kLoading,
       .relieves = Bound::kLatency,
       .summary = "Asks L2 for an operand a few panels of k before the loader converts them.",
       .condition = "tensor cores, and an operand that is not packed",
       .parameters = {{"ahead", {1, 2, 4}}},
       .applies = tensor && product.k > kPanelSide,
       .ptx_evidence = R"(prefetch\.global\.L2)"},
      {.name = "persistent_tiles",
       .group = GeneGroup::kWorkDistribution,
       .relieves = Bound::kLatency,
       .summary = "Keeps blocks resident, loading the next tile while the last is stored.",
       .condition = "tensor cores",
       .applies = tensor},
      {.name = "block_swizzle",
       .group = GeneGroup::kWorkDistribution,
       .relieves = Bound::kMemory,
       .summary =
           "Walks tiles in bands of a few rows, so that running blocks share operands in L2.",
       .condition = "tensor cores",
       .parameters = {{"band", {2, 4, 8, 16, 32}}},
       .applies = tensor},
      {.name = "cluster_pair",
       .group = GeneGroup::kWorkDistribution,
       .relieves = Bound::kMemory,
       .summary = "Two blocks of a cluster each fetch half of the second operand for both.",
       .condition = "tensor cores and bulk copies, on a chip with clusters",
       .applies = tensor && context.target.HasClusters(),
       .ptx_evidence = "mapa"},
      {.name = "split_k",
       .group = GeneGroup::kAlgorithm,
       .relieves = Bound::kLatency,
       .summary = "Spreads a long k over several blocks, and adds their sums in a second kernel.",
       .condition = "a small result that is not folded",
       .parameters = {{"ways", ways}},
       .applies =
           ways.back() * sums <= kMaxPartialSums && CombiningStore(product.stores) == nullptr},
      {.name = "skip_masked_tiles",
       .group = GeneGroup::kAlgorithm,
       .relieves = Bound::kCompute,
       .summary = "Does not multiply tiles whose sums an output mask throws away.",
       .condition = "tensor cores, and a mask that depends on position alone",
       .applies = tensor && MaskedTileOrder(product, 128, 128).has_value()},
  };
  std::ranges::move(TensorCoreTechniques(context, product.operand_type), std::back_inserter(specs));
  return specs;
}

}  // namespace sce::tensor
