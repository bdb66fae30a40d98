#include "strategy/kernels/matmul/operand_sources.h"

#include <algorithm>
#include <string>

#include "base/arithmetic.h"
#include "strategy/kernels/matmul/index_arithmetic.h"
#include "strategy/kernels/matmul/parameters.cuh"

namespace sce::tensor {
namespace {

void AddPatches(const MatmulJob& job, KernelPlan& kernel) {
  const Patches& patches = job.maps.patches.value();
  const auto table = [&](const char* name, const auto& values) {
    kernel.tables.push_back({name, {values.begin(), values.end()}});
  };
  table("image_extent", std::array{patches.extents[0], patches.extents[1]});
  table("image_box", patches.box);
  table("image_step", patches.steps);
  AddParameters(kernel, PatchParameters{.kChannels = patches.channels,
                                        .kImageOffset = patches.offset,
                                        .kPixelBytes = 2 * patches.strides[0],
                                        .kRowBytes = 2 * patches.strides[1],
                                        .kImageBytes = 2 * patches.strides[2]});
  AddParameters(kernel, LineCountParameters{.kLines = patches.extents[2]});
  kernel.functors.push_back(
      {.name = "patch_a",
       .extents = {job.product.batch, job.product.m / kPanelSide, job.product.k / kPanelSide},
       .results = {patches.place.begin(), patches.place.end()}});
}

void AddParts(const OperandMaps& maps, KernelPlan& kernel) {
  const auto table = [&](const char* name, int64_t WeightMatrix::*field) {
    Table& added = kernel.tables.emplace_back(Table{name});
    for (const WeightMatrix& part : maps.parts)
      added.values.push_back(static_cast<int32_t>(part.*field));
  };
  table("part_offset", &WeightMatrix::offset);
  table("part_columns", &WeightMatrix::columns);
  table("part_line_bytes", &WeightMatrix::line_bytes);
  table("part_batch_bytes", &WeightMatrix::batch_bytes);
  for (size_t i = 0; i <= kMostSiblings; ++i) {
    kernel.bindings.push_back(
        {"part" + std::to_string(i), maps.parts[std::min(i, maps.parts.size() - 1)].buffer});
  }
  AddParameters(kernel, SiblingParameters{.kParts = maps.parts.size(), .kGated = maps.gated});
}

void AddBlockScales(const MatmulJob& job, KernelPlan& kernel) {
  const ContractRegion& product = job.product;
  const auto add = [&](const char* name, const Expr& scale, Extent rows) {
    const Shape extents = {product.batch, rows, CeilDiv(product.k, kScaleBlock)};
    const Expr at[] = {Var(0, product.batch), Var(1, rows), Var(2, extents[2]) * kScaleBlock};
    kernel.functors.push_back(
        {.name = name, .extents = extents, .results = {SubstituteVars(scale, at)}});
  };
  add("scale_a", job.maps.scales.value().a, product.m);
  add("scale_b", job.maps.scales.value().b, product.n);
}

void AddTensorMaps(const MatmulJob& job, const MatmulOperand& a, const MatmulOperand& b,
                   const TensorMatmulChoices& choices, KernelPlan& kernel) {
  const auto strides = [](const MatmulOperand& operand, bool unused) {
    return unused ? std::pair<Extent, Extent>() : operand.MapStrides().value();
  };
  if (job.maps.patches) AddPatches(job, kernel);
  if (!job.maps.parts.empty()) AddParts(job.maps, kernel);
  if (const std::optional<PickedWeights>& picked = job.maps.picked) {
    const Expr first_row = job.maps.rows ? job.maps.rows->first : IndexConst(0);
    kernel.functors.push_back({.name = "pick",
                               .extents = {job.product.batch},
                               .results = {picked->index, picked->present, first_row}});
  }
  const auto [a_line, a_batch] =
      strides(a, job.maps.patches || (!a.copyable && !choices.format.bytes));
  const auto [b_line, b_batch] = strides(b, choices.packed_b.has_value());
  AddParameters(kernel, TensorMapParameters{.kALineBytes = a_line,
                                            .kABatchBytes = a_batch,
                                            .kBLineBytes = b_line,
                                            .kBBatchBytes = b_batch});
  kernel.bindings.push_back({"tensor_maps", choices.tensor_maps.value()});
}

}  // namespace

void AddOperandSources(const MatmulJob& job, const MatmulOperand& a, const MatmulOperand& b,
                       const TensorMatmulChoices& choices, KernelPlan& kernel) {
  if (choices.tensor_maps) AddTensorMaps(job, a, b, choices, kernel);
  if (job.maps.scales) AddBlockScales(job, kernel);
  AddParameters(kernel,
                IndirectParameters{.kPickedAmong = job.maps.picked ? job.maps.picked->count : 0,
                                   .kPicksRows = job.maps.rows.has_value(),
                                   .kBlockScaled = job.maps.scales.has_value()});
  if (job.maps.rows) AddParameters(kernel, LineCountParameters{.kLines = job.maps.rows->count});
}

}  // namespace sce::tensor
