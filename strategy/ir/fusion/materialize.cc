// The rules here compare sizes only with each other, so that a problem is cut in the same places at
// every scale and a strategy can be checked at a small shape.
#include "strategy/ir/fusion/materialize.h"

#include <algorithm>
#include <set>

#include "strategy/ir/fusion/index_checks.h"
#include "strategy/ir/fusion/positions.h"
#include "strategy/ir/rounding.h"

namespace sce::lowering {
namespace {

// Costs are rough counts of instructions for each element.
constexpr int kFunctionCost = 8;
constexpr int kCostlyWhenBroadcast = 24;
constexpr int kCostlyWhenShared = 48;
constexpr int kMaxCost = 1000;  // Keeps expressions shallow enough to recurse over.
constexpr int kMaxSharedReads = 3;
constexpr int kMaxNestedConcatenations = 3;
constexpr int64_t kBroadcastFactor = 4;
constexpr int64_t kFewRowsFactor = 8;

bool IsCheap(const Expr& call) {
  return call->name == "abs" || call->name == "exact_multiply" || RoundingOf(call) ||
         IsIndexCheck(*call);
}

bool LooksUp(const Expr& call) {
  return ReferencedStage(call) && std::ranges::any_of(call->args, [](const Expr& at) {
           return !Collect(at, Op::kCall).empty();
         });
}

int OwnCost(const Stage& stage) {
  if (stage.kind != StageKind::kPointwise) return 0;
  int cost = 1;
  for (const Expr& call : Collect(stage.value, Op::kCall)) {
    // Ranks are a permutation only if every comparison sees the very same keys.
    if (call->name == "sort_key") cost += kCostlyWhenBroadcast - kFunctionCost;
    // Integers that are looked up place whole rows.
    if (LooksUp(call) && !IsFloat(stage.layout.type)) cost += kCostlyWhenBroadcast;
    if (!ReferencedStage(call) && !IsCheap(call)) cost += kFunctionCost;
  }
  return cost + kFunctionCost * static_cast<int>(Collect(stage.value, Op::kDiv).size());
}

// Tables of rotary angles serve every head.
bool TakesSines(const Stage& stage) {
  return stage.kind == StageKind::kPointwise &&
         std::ranges::any_of(Collect(stage.value, Op::kCall), [](const Expr& call) {
           return call->name == "sin" || call->name == "cos";
         });
}

// How many times the stage evaluates its operands.
int64_t EvaluationsOf(const Stage& stage) {
  int64_t evaluations = stage.Elements().hint();
  if (const auto* row = stage.AnchorAs<RowRegion>()) evaluations *= Volume(row->reduced).hint();
  if (const auto* window = stage.AnchorAs<WindowRegion>()) {
    for (const WindowAxis& axis : window->axes) evaluations *= axis.kernel;
  }
  return evaluations;
}

// Whether each of its elements serves several of so many.
bool IsBroadcastOver(const Stage& stage, int64_t elements) {
  return stage.Elements().hint() * kBroadcastFactor <= elements;
}

class Placer {
 public:
  Placer(const Pipeline& pipeline, const PartitionOptions& options)
      : pipeline_(pipeline),
        stages_(pipeline.stages),
        options_(options),
        placements_(stages_.size(), Placement::kUnused),
        producers_(stages_.size()),
        readers_(stages_.size()),
        shared_(stages_.size()),
        costs_(stages_.size()),
        takes_sines_(stages_.size()) {
    for (int output : pipeline.outputs) {
      placements_[output] = Placement::kStored;
      ++readers_[output];
    }
    for (size_t id = stages_.size(); id-- > 0;) {
      if (readers_[id] == 0) continue;
      if (!stages_[id].CanInline()) placements_[id] = Placement::kStored;
      if (placements_[id] == Placement::kUnused) placements_[id] = Placement::kInlined;
      producers_[id] = ProducersOf(stages_[id]);
      costs_[id] = OwnCost(stages_[id]);
      takes_sines_[id] = TakesSines(stages_[id]);
      const bool shared_view = placements_[id] == Placement::kInlined &&
                               stages_[id].kind == StageKind::kView &&
                               (readers_[id] > 1 || shared_[id]);
      for (int producer : producers_[id]) {
        ++readers_[producer];
        if (shared_view) shared_[producer] = true;
      }
    }
  }

  std::vector<Placement> Run() {
    for (int id = 0; id < std::ssize(stages_); ++id) {
      if (placements_[id] == Placement::kUnused) continue;
      const Stage& stage = stages_[id];
      if (stage.kind == StageKind::kFallback) {
        for (int operand : producers_[id]) Keep(operand);
      }
      for (int operand : ComputedOperands(id)) {
        if (MustKeepFor(stage, operand) && !LeaveNormToLoader(id, operand)) Keep(operand);
      }
      if (const auto* product = stage.AnchorAs<ContractRegion>()) KeepIfScrambled(*product);
      if (stage.AnchorAs<RowRegion>() != nullptr ||
          (stage.kind == StageKind::kPointwise && placements_[id] == Placement::kStored)) {
        KeepBiasesOfScores(id);
      }
      if (stage.kind == StageKind::kPointwise) PlacePointwise(id);
      if (stage.kind == StageKind::kAnchor && stage.AnchorAs<RowRegion>() == nullptr &&
          stage.AnchorAs<MapRegion>() == nullptr &&
          !(options_.separate_epilogues && IsContraction(*stage.anchor))) {
        KeepEpilogueOf(id);
      }
    }
    return placements_;
  }

  bool has_norms_in_loaders() const { return has_norms_in_loaders_; }

 private:
  // What a stage comes to once everything inlined is written into it.
  struct Closure {
    int cost = 0;
    int full_reads = 0;  // Buffers at least as large as the stage.
    int concatenations = 0;
    bool reads_computed = false;
    bool reads_rows_of_its_size = false;
    bool reads_quantized = false;
    bool takes_sines = false;

    bool IsCostlyWhenBroadcast() const { return takes_sines || cost >= kCostlyWhenBroadcast; }
  };

  void Keep(int id) {
    if (placements_[id] == Placement::kInlined) placements_[id] = Placement::kStored;
  }

  // What the stage only converts to a wider type, or else the stage itself.
  int Narrowest(int id) const {
    const Stage& stage = stages_[id];
    const std::optional<int> source = ReferencedStage(stage.value);
    const bool widens = source &&
                        SizeOf(stages_[*source].layout.type) < SizeOf(stage.layout.type) &&
                        stages_[*source].layout.shape == stage.layout.shape &&
                        stages_[*source].kind != StageKind::kView;
    return widens ? *source : id;
  }

  // The stages before `id`, going on past those that are inlined and that `passes` accepts.
  template <typename Passes>
  std::set<int> Reach(int id, const Passes& passes) const {
    std::set<int> reached;
    std::vector<int> pending = {id};
    while (!pending.empty()) {
      const int next = pending.back();
      pending.pop_back();
      for (int producer : producers_[next]) {
        if (reached.insert(producer).second && placements_[producer] == Placement::kInlined &&
            passes(stages_[producer])) {
          pending.push_back(producer);
        }
      }
    }
    return reached;
  }

  std::set<int> Reach(int id) const {
    return Reach(id, [](const Stage&) { return true; });
  }

  // The inlined pointwise stages that `id` reads, directly or through views.
  std::set<int> ComputedOperands(int id) const {
    if (stages_[id].kind == StageKind::kView && placements_[id] == Placement::kInlined) return {};
    std::set<int> operands = Reach(id, [](const Stage& s) { return s.kind == StageKind::kView; });
    std::erase_if(operands, [&](int operand) {
      return stages_[operand].kind != StageKind::kPointwise ||
             placements_[operand] != Placement::kInlined;
    });
    return operands;
  }

  Closure ClosureOf(int id) const {
    Closure closure{.cost = costs_[id], .takes_sines = takes_sines_[id]};
    const Extent elements = stages_[id].Elements();
    for (int other : Reach(id)) {
      const Stage& stage = stages_[other];
      if (placements_[other] == Placement::kInlined) {
        closure.cost += costs_[other];
        closure.concatenations += stage.pieces.empty() ? 0 : 1;
        closure.takes_sines |= takes_sines_[other];
        continue;
      }
      if (stage.Elements().hint() >= elements.hint()) ++closure.full_reads;
      closure.reads_quantized |= !IsFloat(stage.layout.type) || IsFloat8(stage.layout.type);
      closure.reads_computed |= stage.kind != StageKind::kInput;
      closure.reads_rows_of_its_size |=
          stage.AnchorAs<RowRegion>() != nullptr && stage.Elements() == elements;
    }
    return closure;
  }

  bool MustKeepFor(const Stage& reader, int operand) const {
    if (!options_.fuse_pointwise && stages_[operand].operation != reader.operation) {
      return reader.kind != StageKind::kView;
    }
    const int64_t repeats =
        EvaluationsOf(reader) / std::max<int64_t>(stages_[operand].Elements().hint(), 1);
    if (reader.kind == StageKind::kFolded || reader.AnchorAs<SegmentRegion>() != nullptr)
      return false;
    if (reader.CanInline()) {
      return repeats >= kBroadcastFactor && ClosureOf(operand).IsCostlyWhenBroadcast();
    }
    const Closure closure = ClosureOf(operand);
    if (reader.AnchorAs<RowRegion>() != nullptr || reader.AnchorAs<ScanRegion>() != nullptr) {
      // A value for each row of an earlier reduction is finished there, while the row is in cache.
      return closure.reads_rows_of_its_size ||
             (repeats >= kBroadcastFactor && closure.IsCostlyWhenBroadcast());
    }
    if (options_.materialize_prologue == MaterializePrologue::kAlways) return true;
    const auto* product = reader.AnchorAs<ContractRegion>();
    if (product != nullptr && SizeOf(product->operand_type) == 1) return true;
    // Quantized weights that meet few rows are expanded where they are multiplied.
    if (product != nullptr && closure.reads_quantized && !closure.reads_computed &&
        closure.cost <= kCostlyWhenShared &&
        IsAtMost(product->n * product->k, stages_[operand].Elements()) &&
        IsAtMost(kFewRowsFactor * product->m, product->k)) {
      return false;
    }
    const bool costly = closure.cost >= kFunctionCost || closure.full_reads > 2;
    if (reader.AnchorAs<WindowRegion>() != nullptr) return costly && repeats > 1;
    return costly || (closure.reads_computed &&
                      options_.materialize_prologue == MaterializePrologue::kWhenCheaper);
  }

  // Whether it is cheap once its costly factors, one for many elements, are stored. Then they are.
  bool LeaveNormToLoader(int layer, int operand) {
    const Stage& reader = stages_[layer];
    const auto* conv = reader.AnchorAs<ConvRegion>();
    const bool converts = conv != nullptr && conv->operand_type == DType::kF32;
    if (!options_.At(&PartitionOptions::norms_in_loaders, pipeline_.AnchorOf(layer)) ||
        !options_.fuse_pointwise || !(converts || reader.AnchorAs<WindowRegion>() != nullptr))
      return false;
    std::vector<int> factors;
    int cost = costs_[operand];
    for (const int id : Reach(operand)) {
      if (placements_[id] != Placement::kInlined) continue;
      if (!IsBroadcastOver(stages_[id], stages_[operand].Elements().hint())) {
        cost += costs_[id];
      } else if (costs_[id] >= kFunctionCost) {
        factors.push_back(id);
      }
    }
    if (factors.empty() || cost >= kFunctionCost || ClosureOf(operand).full_reads != 1)
      return false;
    for (const int id : factors) Keep(id);
    has_norms_in_loaders_ = true;
    return true;
  }

  // A bias that is looked up by relative position serves every sequence of a batch. It is stored
  // once, in the scores' order.
  void KeepBiasesOfScores(int reader) {
    const int64_t scores = EvaluationsOf(stages_[reader]);
    const auto varies = [&](const Stage& s) { return !IsBroadcastOver(s, scores); };
    const std::set<int> operands = Reach(reader, varies);
    const auto multiplies = [&](int id) {
      const auto* product = stages_[id].AnchorAs<ContractRegion>();
      return product != nullptr && product->batch != 1 && stages_[id].Elements().hint() == scores;
    };
    if (std::ranges::none_of(operands, multiplies)) return;
    const auto looks_up = [&](int id) {
      return placements_[id] == Placement::kInlined && IsFloat(stages_[id].layout.type) &&
             std::ranges::any_of(Collect(stages_[id].value, Op::kCall), LooksUp);
    };
    for (const int id : operands) {
      if (varies(stages_[id]) || placements_[id] != Placement::kInlined) continue;
      if (looks_up(id) || std::ranges::any_of(Reach(id), looks_up)) Keep(id);
    }
  }

  // Rows that reach a 16-bit product through a permutation that no strides describe, as attention's
  // heads and an image's windows do, are stored in the product's order by their own region.
  void KeepIfScrambled(const ContractRegion& product) {
    if (product.batch != 1 || SizeOf(product.operand_type) != 2) return;
    const std::optional<int> view = ReferencedStage(product.a);
    std::optional<int> source = view;
    Expr value = product.a;
    while (source && stages_[*source].kind == StageKind::kView &&
           placements_[*source] == Placement::kInlined) {
      value = SubstituteVars(stages_[*source].value, value->args);
      source = ReferencedStage(value);
    }
    if (!source || stages_[*source].kind == StageKind::kInput ||
        stages_[*source].kind == StageKind::kFallbackResult ||
        stages_[*source].Elements() != stages_[*view].Elements()) {
      return;
    }
    // An image's channels, as the rows of a filter's gradient. They will come to lie last.
    if (value->args.size() >= 4 && value->args[1]->op == Op::kVar && value->args[1]->id == 1)
      return;
    const Expr offset =
        Dot({value->args.begin(), value->args.end()}, stages_[*source].layout.strides).expr();
    const bool is_strided = StrideAlong(offset, 1) && StrideAlong(offset, 2);
    if (Collect(offset, Op::kCall).empty() && !is_strided) Keep(*view);
  }

  void PlacePointwise(int id) {
    const Closure closure = ClosureOf(id);
    // A product of one row stores the residual stream, as the epilogue of a larger one would.
    const bool is_residual = readers_[id] > 1 && closure.reads_rows_of_its_size &&
                             closure.full_reads > 1 && SizeOf(stages_[id].layout.type) == 2;
    const bool chooses_among_many =
        !stages_[id].pieces.empty() && closure.concatenations >= kMaxNestedConcatenations;
    if (closure.cost > kMaxCost) {
      placements_[id] = Placement::kStoredApart;
    } else if (is_residual || (readers_[id] > 1 && chooses_among_many) ||
               ((readers_[id] > 1 || shared_[id]) && closure.cost > kCostlyWhenShared) ||
               (readers_[id] > 1 && closure.full_reads > kMaxSharedReads)) {
      Keep(Narrowest(id));
    }
  }

  // Keeps the last pointwise stage through which every use of the anchor flows. The anchor will
  // then store that in place of its own result, which costs no more memory traffic.
  //
  // Where the results of two later products are added, the sum so far is stored, so that only one
  // such term at a time takes memory.
  void KeepEpilogueOf(int anchor) {
    std::set<int> chain = {anchor};
    int open_uses = readers_[anchor];
    int last = -1;
    std::vector<int> before_later_terms;
    for (int id = anchor + 1; id < std::ssize(stages_) && open_uses > 0; ++id) {
      const auto uses =
          std::ranges::count_if(producers_[id], [&](int p) { return chain.contains(p); });
      if (uses == 0) continue;
      const Stage& stage = stages_[id];
      if (!stage.CanInline() || stage.Elements() != stages_[anchor].Elements()) break;
      if (!options_.fuse_pointwise && stage.operation != stages_[anchor].operation) break;
      if (AddsLaterProduct(id, anchor, chain)) before_later_terms.push_back(last);
      open_uses -= static_cast<int>(uses);
      if (open_uses == 0 && stage.kind == StageKind::kPointwise) last = id;
      open_uses += readers_[id];
      chain.insert(id);
    }
    if (before_later_terms.size() > 1) last = before_later_terms[0];
    if (last >= 0) Keep(Narrowest(last));
  }

  bool AddsLaterProduct(int id, int anchor, const std::set<int>& chain) const {
    const auto is_later = [&](int other) {
      return other > anchor && stages_[other].AnchorAs<ContractRegion>() != nullptr &&
             stages_[other].Elements() == stages_[anchor].Elements();
    };
    return std::ranges::any_of(producers_[id], [&](int producer) {
      return !chain.contains(producer) &&
             (is_later(producer) || std::ranges::any_of(Reach(producer), is_later));
    });
  }

  const Pipeline& pipeline_;
  const std::vector<Stage>& stages_;
  PartitionOptions options_;
  std::vector<Placement> placements_;
  std::vector<std::vector<int>> producers_;
  std::vector<int> readers_;  // Stages and outputs.
  std::vector<bool> shared_;  // Whether it is read through a view that has several readers.
  std::vector<int> costs_;
  std::vector<bool> takes_sines_;
  bool has_norms_in_loaders_ = false;
};

Expr ResolveReferences(const Expr& expr, const Pipeline& pipeline,
                       const std::vector<Placement>& placements) {
  return Rewrite(expr, [&](const Expr& node) -> Expr {
    const std::optional<int> id = ReferencedStage(node);
    if (!id) return nullptr;
    const Stage& stage = pipeline.stages[*id];
    std::vector<Expr> coords;
    for (const Expr& coord : node->args) {
      coords.push_back(ResolveReferences(coord, pipeline, placements));
    }
    if (placements[*id] != Placement::kInlined) {
      const Scalar offset = Dot({coords.begin(), coords.end()}, stage.layout.strides);
      return Load(*id, stage.layout.type, (offset + stage.layout.offset).expr());
    }
    const bool unmoved = std::ranges::equal(coords, ExprsOf(CoordsOf(stage.layout.shape)), Equal);
    return unmoved ? stage.value : SubstituteVars(stage.value, coords);
  });
}

}  // namespace

std::vector<Placement> PlaceStages(const Pipeline& pipeline, PartitionOptions& options) {
  Placer placer(pipeline, options);
  std::vector<Placement> placements = placer.Run();
  options.norms_in_loaders = placer.has_norms_in_loaders();
  KeepPartlyReadLookups(pipeline, placements);
  return placements;
}

void InlineStages(Pipeline& pipeline, const std::vector<Placement>& placements) {
  const auto resolve = [&](const Expr& expr) {
    return WithIndexArithmetic(ResolveReferences(expr, pipeline, placements));
  };
  for (size_t id = 0; id < pipeline.stages.size(); ++id) {
    if (placements[id] == Placement::kUnused) continue;
    TransformExpressions(pipeline.stages[id], resolve);
  }
}

}  // namespace sce::lowering
