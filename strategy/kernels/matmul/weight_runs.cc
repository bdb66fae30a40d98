#include "strategy/kernels/matmul/weight_runs.h"

#include <algorithm>
#include <array>

#include "strategy/codegen/spelling.h"
#include "strategy/kernels/matmul/index_arithmetic.h"
#include "strategy/kernels/matmul/parameters.cuh"
#include "strategy/kernels/matmul/quantized_weights.h"

namespace sce::tensor {
namespace {

// The functor `expand_b`, which makes a run of weights from their source's elements.
Functor Expansion(const MatmulOperand& operand, DType stored, const WeightRun& run) {
  const auto given = [&](const Expr& node) {
    return Equal(node, operand.source) ? Input(0, stored) : nullptr;
  };
  return {.name = "expand_b",
          .extents = operand.extents,
          .vector_var = 2,
          .width = static_cast<int>(run.weights),
          .inputs = {stored},
          .results = {Rewrite(operand.value, given)}};
}

// The order of each eight weights in which those that lie 16 bits apart are pairs, since a shift
// alone puts such a pair in its place. Empty if there is none.
std::vector<int32_t> PairedOrder(const std::vector<int32_t>& first_bit) {
  std::vector<int32_t> order;
  for (int low = 0; low < 8; ++low) {
    const auto high = std::find(first_bit.begin(), first_bit.begin() + 8, first_bit[low] + 16) -
                      first_bit.begin();
    if (first_bit[low] % 32 < 16 && high < 8)
      order.insert(order.end(), {low, static_cast<int32_t>(high)});
  }
  for (size_t i = 8; i < first_bit.size(); ++i) {
    const int32_t moved = first_bit[i / 8 * 8] - first_bit[0];
    if (moved % 32 != 0 || first_bit[i] != first_bit[i % 8] + moved) return {};
  }
  return order.size() == 8 ? order : std::vector<int32_t>();
}

void AddQuantized(const QuantizedRun& quantized, const MatmulOperand& operand, const WeightRun& run,
                  KernelPlan& kernel, bool may_reorder) {
  const auto either = [](const Expr& given, double otherwise) {
    return given ? given : FloatConst(otherwise);
  };
  const std::vector<int32_t> order =
      may_reorder ? PairedOrder(quantized.first_bit) : std::vector<int32_t>();
  std::vector<int32_t> first_bit = quantized.first_bit;
  for (size_t i = 0; !order.empty() && i < first_bit.size(); ++i) {
    first_bit[i] = quantized.first_bit[i / 8 * 8 + order[i % 8]];
  }
  kernel.tables.push_back({"first_bit", first_bit});
  if (!order.empty()) kernel.tables.push_back({"order", order});
  kernel.functors.push_back(
      {.name = "scales_b",
       .extents = {operand.extents[0], operand.extents[1], operand.extents[2] / run.weights},
       .results = {either(quantized.zero, 0), either(quantized.scale, 1),
                   either(quantized.shift, 0)}});
  AddParameters(kernel, QuantizedParameters{.kBits = quantized.bits,
                                            .kWholeZero = quantized.whole_zero,
                                            .kHasZero = quantized.zero != nullptr,
                                            .kIsScaled = quantized.scale || quantized.shift,
                                            .kReorders = !order.empty()});
}

// The functor `start_b`, and the sources. Returns how many there are.
int64_t AddSources(const MatmulJob& job, const MatmulOperand& operand, KernelPlan& kernel) {
  const std::vector<WeightMatrix>& parts = job.maps.parts;
  const int64_t rows = job.product.n * (job.maps.gated ? 2 : 1);
  const Expr batch = Var(0, job.product.batch), row = Var(1, rows);
  Expr part = IndexConst(0);
  Expr offset = SubstituteVars(operand.source->args[0], std::array{batch, row, IndexConst(0)});
  int64_t first = 0;
  for (int i = 0; i < std::ssize(parts); first += parts[i++].columns) {
    const Expr reached = Binary(Op::kLe, IndexConst(first), row);
    const Expr own = batch * (operand.batches != 1 ? parts[i].batch_bytes / 2 : 0) +
                     (row + -first) * (parts[i].line_bytes / 2) + parts[i].offset;
    part = Select(reached, IndexConst(i), part);
    offset = Select(reached, own, offset);
    if (i > 0) kernel.bindings.push_back({"source_b" + std::to_string(i), parts[i].buffer});
  }
  kernel.bindings.push_back({"source_b", operand.source->id});
  kernel.functors.push_back(
      {.name = "start_b", .extents = {job.product.batch, rows}, .results = {part, offset}});
  return std::max<int64_t>(std::ssize(parts), 1);
}

}  // namespace

std::optional<WeightRun> RunOf(const ScheduleContext& context, const MatmulOperand& operand) {
  if (!operand.source || operand.source->args[0]->uses_data) return std::nullopt;
  // The source is read everywhere, so no condition may be keeping it in range.
  const Buffer& buffer = context.buffers[operand.source->id];

  const bool in_range =
      operand.value == operand.source || LiesBelow(operand.source->args[0], buffer.elements);
  if (!in_range || SizeOf(buffer.type) > 4) return std::nullopt;
  const int64_t k = operand.extents[2];
  for (const int64_t run : {32, 16, 8}) {
    if (k % run != 0) continue;
    const auto offset = [&](int64_t lane) {
      const Expr at[] = {Var(0, operand.extents[0]), Var(1, operand.extents[1]),
                         Var(2, k / run) * run + lane};
      return SubstituteVars(operand.source->args[0], at);
    };
    const Expr start = offset(0);
    const int64_t stored = BoundsOf(offset(run - 1) - start).max + 1;
    const int64_t bytes = stored * SizeOf(buffer.type);
    bool fits = bytes >= 4 && bytes <= 16 && run % stored == 0 && DivisorOf(start) % stored == 0 &&
                (k == run || StrideAlong(start, 2) == stored);
    for (int64_t lane = 1; fits && lane < run; ++lane) {
      fits = Equal(offset(lane), start + lane * stored / run);
    }
    if (fits) return WeightRun{run, stored};
  }
  return std::nullopt;
}

void AddWeightRuns(const MatmulJob& job, const MatmulOperand& operand, const WeightRun& run,
                   bool may_reorder, KernelPlan& kernel) {
  const DType stored = job.context.buffers[operand.source->id].type;
  kernel.types.push_back({"Stored", std::string(codegen::TypeName(stored))});
  const bool expands = !operand.copyable || operand.value != operand.source;
  if (const auto quantized =
          MatchQuantized(job.context, job.product.operand_type, operand, run.weights, run.stored)) {
    AddQuantized(*quantized, operand, run, kernel, may_reorder);
  } else if (expands) {
    kernel.functors.push_back(Expansion(operand, ComputeType(stored), run));
  }
  AddParameters(kernel, WeightRunParameters{.kRun = run.weights,
                                            .kStoredInRun = run.stored,
                                            .kExpands = expands,
                                            .kParts = AddSources(job, operand, kernel),
                                            .kBFloat16 = job.product.operand_type == DType::kBF16});
}

}  // namespace sce::tensor
