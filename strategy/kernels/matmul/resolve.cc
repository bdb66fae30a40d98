#include <algorithm>

#include "strategy/kernels/matmul/contraction.h"
#include "strategy/kernels/matmul/folds.h"
#include "strategy/kernels/matmul/index_arithmetic.h"
#include "strategy/kernels/matmul/matmul_choices.h"
#include "strategy/schedule/snap.h"

namespace sce::tensor {
namespace {

class ContractionResolver {
 public:
  ContractionResolver(const ScheduleContext& context, const ContractRegion& product,
                      const Genes& asked)
      : context_(context),
        product_(product),
        builder_(context),
        genes_(SnapGenes(asked, ContractionTechniques(context, product),
                         {{"block_tile", {{"m", 16}, {"n", 16}}}}, builder_.plan.repairs)),
        job_{context, product, ParameterOr(genes_, "split_k", "ways", 1), product.stores,
             BytesStored(context, product.stores)} {}

  Resolution Resolve() && {
    const std::optional<MapRegion> finish =
        job_.splits > 1 ? std::optional(SplitK()) : std::nullopt;
    if (genes_.contains("tensor_cores")) {
      PlanTensorCores();
    } else {
      PlanScalar();
    }
    if (finish) {
      if (const std::optional<Refusal> refusal = builder_.AddRegion(*finish)) return *refusal;
    }
    builder_.plan.realised = genes_;
    return std::move(builder_.plan);
  }

 private:
  std::vector<KernelPlan>& kernels() { return builder_.plan.kernels; }
  int64_t Tile(const char* side) const { return ParameterOr(genes_, "block_tile", side, 0); }
  void SetTile(const char* side, int64_t extent, const char* why) {
    builder_.Set(genes_, "block_tile", side, extent, why);
  }

  // Sends the sums to a buffer of partial ones, and returns the map that finishes them.
  MapRegion SplitK() {
    const int64_t sums = product_.batch * product_.m * product_.n;
    const DType type = product_.a->type;
    const int partial =
        builder_.AddBuffer("partial", BufferRole::kScratch, type, sums * job_.splits);
    const Expr place = (Var(0, product_.batch) * product_.m + Var(1, product_.m)) * product_.n +
                       Var(2, product_.n);
    job_.stores = {{partial, place + Var(3, job_.splits) * sums, Input(0, type), nullptr}};
    job_.stored_bytes = static_cast<double>(sums * job_.splits * SizeOf(type));

    Expr total = Load(partial, type, place);
    for (int64_t split = 1; split < job_.splits; ++split) {
      total = total + Load(partial, type, place + split * sums);
    }
    MapRegion finish{{product_.batch, product_.m, product_.n}, product_.stores};
    const auto summed = [&](const Expr& node) { return node->op == Op::kInput ? total : nullptr; };
    for (Store& store : finish.stores) {
      store.value = Rewrite(store.value, summed);
      if (store.guard) store.guard = Rewrite(store.guard, summed);
    }
    return finish;
  }

  void PlanScalar() {
    for (const auto& [name, parameters] : Genes(genes_)) {
      if (name != "block_tile" && name != "padded_tiles" && name != "split_k") {
        builder_.Drop(genes_, name, "it needs tensor_cores");
      }
    }
    const int64_t widest = SizeOf(product_.a->type) > 4 ? 64 : 128;
    for (const char* side : {"m", "n"})
      SetTile(side, std::min(Tile(side), widest), "registers run out");
    kernels().push_back(ScalarMatmulKernel(job_, Tile("m"), Tile("n"),
                                           genes_.contains("padded_tiles"), std::nullopt));
  }

  void PlanTensorCores() {
    const auto has_map = [&](bool first) {
      return context_.target.HasWgmma() && MatmulOperand(context_, product_, first).MapStrides();
    };
    if (genes_.contains("direct_copy") && !(has_map(true) && has_map(false))) {
      builder_.Drop(genes_, "bulk_copy", "there is no tensor map for these operands");
    }
    TensorMatmulChoices choices =
        ResolveMatmulChoices(context_, product_.operand_type, false, genes_, builder_);
    const bool pack_a = genes_.contains("pack_a");
    const bool pack_b = genes_.contains("pack_b");
    if (!pack_a && !pack_b && choices.cluster_blocks == 1 && !choices.direct_copy) {
      builder_.Drop(genes_, "bulk_copy", "nothing is packed");
      genes_.erase("async_copy");
      choices.roles.bulk_copy = false;
    }
    choices.job_counter = builder_.AddJobCounter(genes_);
    AddPacking(job_, pack_a, pack_b, choices, builder_);
    if (choices.direct_copy && choices.roles.bulk_copy) {
      constexpr int64_t kWordsOfTwoMaps = 64;
      choices.tensor_maps =
          builder_.AddBuffer("tensor_maps", BufferRole::kScratch, DType::kI32,
                             kWordsOfTwoMaps * TensorMatmulKernel(job_, choices).blocks);
    }
    kernels().push_back(TensorMatmulKernel(job_, choices));
    if (choices.out_of_range) {
      ClearFoldForStandby(context_, job_.stores, builder_);
      kernels().push_back(
          TensorMatmulKernel(job_, WideChoices(context_.target, *choices.out_of_range)));
    }
  }

  const ScheduleContext& context_;
  const ContractRegion& product_;
  PlanBuilder builder_;
  Genes genes_;
  MatmulJob job_;
};

}  // namespace

Resolution ResolveContraction(const ScheduleContext& context, const ContractRegion& product,
                              const Genes& asked) {
  return ContractionResolver(context, product, asked).Resolve();
}

}  // namespace sce::tensor

namespace sce {

Scheduler ContractScheduler() {
  return {[](const ScheduleContext& context) {
            return tensor::ContractionTechniques(context, std::get<ContractRegion>(context.region));
          },
          [](const ScheduleContext& context) {
            return tensor::ContractionSeeds(context, std::get<ContractRegion>(context.region));
          },
          [](const ScheduleContext& context, const Genes& genes) {
            return tensor::ResolveContraction(context, std::get<ContractRegion>(context.region),
                                              genes);
          }};
}

}  // namespace sce
