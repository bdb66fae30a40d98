// The scheduler of products. It finds the form in which tensor maps or 8-bit instructions can take
// a product's operands, and falls back to reading them value by value.
#include "strategy/kernels/matmul/contraction.h"
#include "strategy/kernels/matmul/matmul_kernels.h"
#include "strategy/kernels/matmul/raised_input.h"
#include "strategy/kernels/matmul/siblings.h"

namespace sce {
namespace tensor {
namespace {

std::optional<MappedProduct> MappedForm(const ScheduleContext& context,
                                        const ContractRegion& product) {
  if (std::optional<MappedProduct> scaled = WithScalesApart(product)) {
    return TakesBytes(context, scaled->product) ? scaled : std::nullopt;
  }
  return context.target.HasWgmma() ? WithWeightsPicked(product) : std::nullopt;
}

// Scaled operands do not fit FP8's stand-in of 16 bits.
ContractRegion PlainForm(ContractRegion product) {
  if (IsFloat8(product.operand_type) && (product.a->op == Op::kMul || product.b->op == Op::kMul)) {
    product.operand_type = DType::kF32;
  }
  return product;
}

std::vector<TechniqueSpec> ProductTechniques(const ScheduleContext& context) {
  const auto& product = std::get<ContractRegion>(context.region);
  const std::optional<MappedProduct> mapped = MappedForm(context, product);
  return ContractionTechniques(context, mapped ? mapped->product : PlainForm(product));
}

std::vector<Genes> ProductSeeds(const ScheduleContext& context) {
  const auto& product = std::get<ContractRegion>(context.region);
  if (!product.siblings.empty()) return SiblingSeeds(context, product);
  const std::optional<MappedProduct> mapped = MappedForm(context, product);
  return mapped ? ContractionSeeds(context, mapped->product, mapped->maps)
                : WithSomeRaised(context, ContractionSeeds(context, PlainForm(product)));
}

Resolution ResolveProduct(const ScheduleContext& context, const Genes& asked) {
  const auto& product = std::get<ContractRegion>(context.region);
  if (!product.siblings.empty()) return ResolveSiblings(context, product, asked);
  if (std::optional<RegionPlan> plan =
          ResolveMapped(context, MappedForm(context, product), asked)) {
    return *std::move(plan);
  }
  return ResolveContraction(context, PlainForm(product), asked);
}

}  // namespace
}  // namespace tensor

Scheduler ContractScheduler() {
  return {tensor::ProductTechniques, tensor::ProductSeeds, tensor::ResolveProduct,
          tensor::WithMoreRange};
}

}  // namespace sce
