// The techniques of a whole program, which catalogue.h declares.
#include <algorithm>
#include <charconv>

#include "strategy/schedule/catalogue.h"
#include "strategy/schedule/gene_reader.h"

namespace sce {
namespace {

constexpr struct FuseTechnique : Technique {
  TechniqueParameter pointwise{this, "pointwise"};
  TechniqueParameter reductions{this, "reductions"};
  TechniqueParameter attention{this, "attention"};
  TechniqueParameter materialize{this, "materialize"};
} kFuse = {
    {.name = "fuse",
     .group = GeneGroup::kFusion,
     .relieves = Bound::kMemory,
     .summary =
         "Keeps intermediates out of memory: pointwise work joins its neighbours, reductions "
         "over the same rows share a kernel, and attention is one region. A contraction's "
         "pointwise input is written out when that is cheaper (materialize=0), always (1) "
         "or only when it is costly (2).",
     .required = true}};

constexpr std::string_view kAnchorPrefix = "anchor_";
constexpr std::string_view kExceptionPrefix = "not_at_";

std::set<int> AnchorsNamed(const Genes& genes, std::string_view technique,
                           std::string_view prefix) {
  std::set<int> anchors;
  const auto own = genes.find(technique);
  if (own == genes.end()) return anchors;
  for (const auto& [name, on] : own->second) {
    int anchor = -1;
    if (on == 0 || !name.starts_with(prefix)) continue;
    std::from_chars(name.data() + prefix.size(), name.data() + name.size(), anchor);
    if (anchor >= 0) anchors.insert(anchor);
  }
  return anchors;
}

Parameters Naming(const std::set<int>& anchors, std::string_view prefix) {
  Parameters parameters;
  for (const int anchor : anchors) parameters[std::string(prefix) + std::to_string(anchor)] = 1;
  return parameters;
}

struct CutSwitch {
  const char* name;
  PartitionOptions::Switch option;
  const char* summary;
  const char* condition;
  Edge edge = Edge::kNone;
};

constexpr CutSwitch kCutSwitches[] = {
    {"fold_norms", &PartitionOptions::fold_norms,
     "A product or convolution sums its results and their squares for the norm that follows, which "
     "then only scales.",
     "a mean and a variance of its results", Edge::kResult},
    {"fold_pools", &PartitionOptions::fold_pools,
     "A convolution pools its results itself, and never stores them.",
     "windows that neither overlap nor pad", Edge::kResult},
    {"fold_reductions", &PartitionOptions::fold_reductions,
     "A product or convolution takes the sum, maximum or minimum of its results itself, and never "
     "stores them.",
     "results that nothing else reads", Edge::kResult},
    {"fold_channel_rows", &PartitionOptions::fold_channel_rows,
     "A convolution takes the softmax, log-sum-exp or norm over its channels itself, and never "
     "stores its plain results.",
     "at most 128 channels, or 64 with a stride of two in a transposed convolution"},
    {"recompute_convolutions", &PartitionOptions::recompute_convolutions,
     "A convolution runs once for the statistics of the norm that follows, and again to apply "
     "them, so its plain results are never stored.",
     "fold_norms, and sums of at most 256 terms", Edge::kResult},
    {"norms_in_loaders", &PartitionOptions::norms_in_loaders,
     "A convolution or pool applies the norm before it as it loads, so the normalized values are "
     "never stored.",
     "a norm with little other work before a window, or before a convolution in float32",
     Edge::kOperand},
    {"fold_depthwise", &PartitionOptions::fold_depthwise,
     "A pointwise convolution computes the depthwise one before it as it loads, so the results of "
     "that are never stored.",
     "a window of at most 3 by 3 with a stride of one, whose results nothing else reads",
     Edge::kOperand},
    {"reorder_sums", &PartitionOptions::reorder_sums,
     "Rewrites a sum of a product's or convolution's results as a small contraction of sums of its "
     "operands, which is the same by linearity.",
     "a sum over all rows, columns or positions, with only additions and factors between"},
    {"separate_epilogues", &PartitionOptions::separate_epilogues,
     "Leaves the pointwise work after a product or convolution to the kernel that reads it.",
     "a product or convolution"},
    {"channels_last", &PartitionOptions::channels_last,
     "Stores intermediates with their channels contiguous, and matrices transposed.",
     "an intermediate of several dimensions", Edge::kResult},
    {kChannelsLastResults, &PartitionOptions::channels_last_results,
     "Writes a result with its channels contiguous, as PyTorch does, and not row-major.",
     "a 16-bit result that has its channels last"},
    {"join_projections", &PartitionOptions::join_projections,
     "Multiplies an operand by several matrices in one product, as for queries, keys and values.",
     "frozen weights, and linear layers with the same input"},
    {"join_siblings", &PartitionOptions::join_siblings,
     "Makes one kernel of the products of one operand, as for queries, keys and values. The two of "
     "a gate meet in registers.",
     "16-bit products with the same first operand, or one whose halves are a gate and its partner"},
    {"chain_products", &PartitionOptions::chain_products,
     "Makes one kernel of a product and the next, as attention with no softmax, and never stores "
     "the result of the first.",
     "a depth of up to 256 in the first, and up to 256 columns in the second"},
};

}  // namespace

std::vector<TechniqueSpec> PartitionTechniques() {
  std::vector<TechniqueSpec> specs = {
      Offer(kFuse, {kFuse.pointwise.Among({0, 1}), kFuse.reductions.Among({0, 1}),
                    kFuse.attention.Among({0, 1}), kFuse.materialize.Among({0, 1, 2})}),
      {.name = kHalfIntermediates,
       .group = GeneGroup::kFusion,
       .relieves = Bound::kMemory,
       .summary =
           "Stores intermediates as float16, and the rare value outside its range as float32.",
       .condition = "the tf32 class, and an intermediate that is only an operand of contractions"},
      {.name = kOverlapLaunches,
       .group = GeneGroup::kWorkDistribution,
       .relieves = Bound::kLatency,
       .summary = "Launches each kernel while the one before it still runs.",
       .condition = "several kernels, from sm_90 on"}};
  for (const CutSwitch& each : kCutSwitches) {
    specs.push_back({.name = each.name,
                     .group = GeneGroup::kFusion,
                     .relieves = Bound::kMemory,
                     .summary = each.summary,
                     .condition = each.condition});
  }
  return specs;
}

PartitionOptions PartitionOptionsOf(const Genes& genes) {
  const GeneReader reader(WithoutAnchors(genes), PartitionTechniques(), GenesOf({}));
  PartitionOptions options{
      .fuse_pointwise = reader.Get(kFuse.pointwise) != 0,
      .fuse_reductions = reader.Get(kFuse.reductions) != 0,
      .fuse_attention = reader.Get(kFuse.attention) != 0,
      .materialize_prologue = static_cast<MaterializePrologue>(reader.Get(kFuse.materialize))};
  for (const CutSwitch& each : kCutSwitches) {
    options.*each.option = genes.contains(each.name);
    for (const int anchor : LayersWithout(genes, each.name))
      options.left_out.emplace_back(each.option, anchor);
  }
  options.in_pytorch = AnchorsNamed(genes, kInPyTorch, kAnchorPrefix);
  return options;
}

Edge EdgeOf(std::string_view technique) {
  if (technique == kHalfIntermediates) return Edge::kOperand;
  const auto* own = std::ranges::find(kCutSwitches, technique, &CutSwitch::name);
  return own != std::end(kCutSwitches) ? own->edge : Edge::kNone;
}

std::set<int> LayersWithout(const Genes& partition, std::string_view technique) {
  if (EdgeOf(technique) == Edge::kNone) return {};
  return AnchorsNamed(partition, technique, kExceptionPrefix);
}

Parameters ExceptingLayers(const std::set<int>& anchors) {
  return Naming(anchors, kExceptionPrefix);
}

bool HalvesAlike(const Genes& a, const Genes& b) {
  return a.contains(kHalfIntermediates) == b.contains(kHalfIntermediates) &&
         LayersWithout(a, kHalfIntermediates) == LayersWithout(b, kHalfIntermediates);
}

Genes WithoutAnchors(Genes partition) {
  partition.erase(kInPyTorch);
  for (auto& [name, parameters] : partition) {
    for (const auto& exception : ExceptingLayers(LayersWithout(partition, name)))
      parameters.erase(exception.first);
  }
  return partition;
}

std::vector<Genes> NeighbouringPartitions(const Genes& partition, bool long_shots) {
  std::vector<Genes> others;
  const auto toggle = [&](const char* name) {
    if (others.emplace_back(partition).erase(name) == 0) others.back()[name];
  };
  const auto toggle_cut = [&](PartitionOptions::Switch option) {
    toggle(std::ranges::find(kCutSwitches, option, &CutSwitch::option)->name);
  };
  for (const auto option :
       {&PartitionOptions::join_siblings, &PartitionOptions::join_projections,
        &PartitionOptions::chain_products, &PartitionOptions::reorder_sums,
        &PartitionOptions::fold_reductions, &PartitionOptions::fold_pools,
        &PartitionOptions::fold_norms, &PartitionOptions::fold_channel_rows,
        &PartitionOptions::recompute_convolutions, &PartitionOptions::fold_depthwise,
        &PartitionOptions::norms_in_loaders}) {
    toggle_cut(option);
  }
  using enum MaterializePrologue;
  const bool usual = PartitionOptionsOf(partition).materialize_prologue == kWhenCheaper;
  others.push_back(With(
      partition, {kFuse.materialize(static_cast<int64_t>(usual ? kUnlessCheap : kWhenCheaper))}));
  toggle_cut(&PartitionOptions::separate_epilogues);
  if (!long_shots) return others;
  toggle(kHalfIntermediates);
  toggle_cut(&PartitionOptions::channels_last);
  return others;
}

Genes WithoutUsualFusion(Genes partition) {
  const auto fuse = partition.find(kFuse.name);
  if (fuse != partition.end() && *fuse == *GenesOf({}).begin()) partition.erase(fuse);
  return partition;
}

Genes GenesOf(const PartitionOptions& options) {
  Genes genes =
      MakeGenes({kFuse.pointwise(options.fuse_pointwise), kFuse.reductions(options.fuse_reductions),
                 kFuse.attention(options.fuse_attention),
                 kFuse.materialize(static_cast<int64_t>(options.materialize_prologue))});
  for (const CutSwitch& each : kCutSwitches) {
    if (!(options.*each.option)) continue;
    std::set<int> without;
    for (const auto& [option, anchor] : options.left_out) {
      if (option == each.option) without.insert(anchor);
    }
    genes[each.name] = ExceptingLayers(without);
  }
  if (!options.in_pytorch.empty()) genes[kInPyTorch] = Naming(options.in_pytorch, kAnchorPrefix);
  return genes;
}

}  // namespace sce
