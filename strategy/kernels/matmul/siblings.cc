#include "strategy/kernels/matmul/siblings.h"

#include <algorithm>
#include <array>

#include "strategy/kernels/matmul/contraction.h"
#include "strategy/kernels/matmul/few_rows.h"
#include "strategy/kernels/matmul/index_arithmetic.h"
#include "strategy/kernels/matmul/mapped_seeds.h"
#include "strategy/kernels/matmul/matmul_kernels.h"
#include "strategy/kernels/matmul/resident_rows.h"

namespace sce::tensor {
namespace {

// Each product by itself, the region's own first. A gate has no stores.
std::vector<ContractRegion> EachProduct(const ContractRegion& product) {
  std::vector<ContractRegion> each(1 + product.siblings.size(), product);
  for (ContractRegion& alone : each) alone.siblings.clear();
  for (size_t i = 0; i < product.siblings.size(); ++i) {
    each[i + 1].n = product.siblings[i].n;
    each[i + 1].b = product.siblings[i].b;
    each[i + 1].stores = product.siblings[i].stores;
  }
  return each;
}

// The columns of all side by side, or for a gate the region's own. Empty unless tensor maps of one
// form describe all the weights, and no panel holds columns of two products.
std::optional<MappedProduct> AsOneProduct(const ScheduleContext& context,
                                          const ContractRegion& given) {
  const std::vector<ContractRegion> each = EachProduct(given);
  const MatmulOperand rows(context, each[0], true);
  const MatmulOperand first(context, each[0], false);
  if (!context.target.HasWgmma() || !rows.copyable || !rows.MapStrides()) return std::nullopt;
  MappedProduct joined{each[0], {.gated = given.IsGated()}};
  int64_t columns = 0;
  for (const ContractRegion& alone : each) {
    const MatmulOperand weights(context, alone, false);
    if (!weights.copyable) return std::nullopt;
    const auto [line_bytes, batch_bytes] =
        weights.MapStrides().value_or(std::pair<Extent, Extent>());
    const int64_t start = BoundsOf(alone.b->args[0]).min;
    if (line_bytes == 0 || weights.along_k != first.along_k || weights.batches != first.batches ||
        std::max({line_bytes.most(), batch_bytes.most(), start}) > INT32_MAX || alone.n % 8 != 0 ||
        (!given.IsGated() && columns % kPanelSide != 0)) {
      return std::nullopt;
    }
    joined.maps.parts.push_back({alone.b->id, start, alone.n, line_bytes, batch_bytes});
    columns += alone.n;
  }
  if (given.IsGated()) return joined;
  joined.product.n = columns;
  joined.product.stores.clear();
  // Only its layout counts: the parts say where the values lie.
  joined.product.b =
      SubstituteVars(given.b, std::array{Var(0, given.batch), Var(1, columns), Var(2, given.k)});
  const Expr column = Var(2, columns);
  int64_t start = 0;
  for (const ContractRegion& alone : each) {
    const Expr own = Binary(Op::kAnd, Binary(Op::kLe, IndexConst(start), column),
                            Binary(Op::kLt, column, IndexConst(start + alone.n)));
    const Expr at[] = {Var(0, given.batch), Var(1, given.m), column + -start};
    for (Store& store : SubstituteVarsInStores(alone.stores, at)) {
      store.guard = own;
      joined.product.stores.push_back(std::move(store));
    }
    start += alone.n;
  }
  return joined;
}

Resolution ResolveApart(const ScheduleContext& context, const ContractRegion& product,
                        const Genes& asked) {
  PlanBuilder builder(context);
  std::vector<ContractRegion> each = EachProduct(product);
  const GeneReader genes(asked, ContractionTechniques(context, product),
                         MakeGenes({kBlockTile.m(16), kBlockTile.n(16)}));
  if (product.IsGated()) {
    const int gate = builder.AddBuffer("gate", BufferRole::kScratch, DType::kF32,
                                       product.batch * product.m * product.n);
    const Expr place =
        (Var(0, product.batch) * product.m + Var(1, product.m)) * product.n + Var(2, product.n);
    each[1].stores = {{gate, place, Input(0, DType::kF32), nullptr}};
    for (Store& store : each[0].stores) {
      store.value = Rewrite(store.value, [&](const Expr& node) {
        return node->op == Op::kInput && node->id == 1 ? Load(gate, DType::kF32, place) : nullptr;
      });
    }
    std::swap(each[0], each[1]);
  }
  for (const ContractRegion& alone : each) {
    if (const auto refusal = builder.AddRegion(alone, genes.genes())) return *refusal;
  }
  genes.Report(builder.plan);
  return std::move(builder.plan);
}

}  // namespace

std::vector<Genes> SiblingSeeds(const ScheduleContext& context, const ContractRegion& product) {
  const std::optional<MappedProduct> joined = AsOneProduct(context, product);
  if (!joined) return ContractionSeeds(context, EachProduct(product).front());
  std::vector<Genes> seeds = MappedSeeds(context, joined->product, 4, joined->maps);
  if (FewRowsApplies(context, joined->product)) {
    const std::vector<Genes> resident = ResidentRowsSeeds(product);
    seeds.insert(seeds.begin() + (product.m <= 32 ? 0 : 2), resident.begin(), resident.end());
  }
  return seeds;
}

Resolution ResolveSiblings(const ScheduleContext& context, const ContractRegion& product,
                           const Genes& asked) {
  if (std::optional<RegionPlan> plan =
          ResolveMapped(context, AsOneProduct(context, product), asked)) {
    return *std::move(plan);
  }
  return ResolveApart(context, product, asked);
}

}  // namespace sce::tensor
