// Matrix products, convolutions and attention over dense buffers, and random genes for them.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <random>
#include <vector>

#include "strategy/schedule/catalogue.h"
#include "strategy/schedule/resolve.h"
#include "tests/support/kernel_check.h"

namespace sce::tensor_test {

inline int64_t Between(std::mt19937_64& random, int64_t low, int64_t high) {
  return low + static_cast<int64_t>(random() % (high - low + 1));
}

struct MatmulShape {
  int64_t m, n, k;
  int64_t batch = 1;
  bool transpose_a = false;
  bool transpose_b = false;
  DType type = DType::kF32;
  bool upper_triangle = false;
};

inline Program MatmulProgram(const MatmulShape& shape) {
  const auto [m, n, k, batch, transpose_a, transpose_b, type, upper_triangle] = shape;
  const auto operand = [&shape](int buffer, int64_t rows, bool along_k) {
    return Load(buffer, shape.type,
                test::Offset(test::Vars({shape.batch, rows, shape.k}),
                             {rows * shape.k, along_k ? shape.k : 1, along_k ? 1 : rows}));
  };
  const std::vector<Expr> at = test::Vars({batch, m, n});
  Expr value = Input(0, ComputeType(type));
  if (upper_triangle) value = Select(Binary(Op::kLe, at[1], at[2]), value, FloatConst(0));
  return {{{"a", BufferRole::kInput, type, batch * m * k},
           {"b", BufferRole::kInput, type, batch * n * k},
           {"c", BufferRole::kOutput, type, batch * m * n}},
          {ContractRegion{batch,
                          m,
                          n,
                          k,
                          type,
                          operand(0, m, !transpose_a),
                          operand(1, n, transpose_b),
                          {{2, test::Offset(at, {m * n, n, 1}), value, nullptr}}}}};
}

// Outputs are derived from the other fields of the axes.
struct ConvShape {
  int64_t batch, in_channels, out_channels;
  WindowAxes axes;
  bool transposed = false;
  int64_t groups = 1;
  DType type = DType::kF32;
  std::string channels_last;  // The buffers that have them so, of "xwy".
};

inline Program ConvProgram(ConvShape shape) {
  for (WindowAxis& axis : shape.axes) {
    const int64_t reach = (axis.kernel - 1) * axis.dilation - 2 * axis.padding;
    axis.output = shape.transposed ? (axis.input - 1) * axis.stride + reach + 1
                                   : (axis.input - reach - 1) / axis.stride + 1;
  }
  Program program;
  const auto dense = [&](const char* name, BufferRole role, int64_t outer, int64_t channels,
                         int64_t WindowAxis::*extent) {
    const auto& [d, h, w] = shape.axes;
    const int64_t plane = d.*extent * h.*extent * w.*extent;
    program.buffers.push_back({name, role, shape.type, outer * channels * plane});
    const bool last = shape.channels_last.find(name) != std::string::npos;
    const int64_t step = last ? channels : 1;
    return test::Offset(
        test::Vars({outer, channels, d.*extent, h.*extent, w.*extent}),
        {channels * plane, last ? 1 : plane, h.*extent * w.*extent * step, w.*extent * step, step});
  };
  const Expr input =
      dense("x", BufferRole::kInput, shape.batch, shape.in_channels, &WindowAxis::input);
  const Expr weight = dense("w", BufferRole::kInput, shape.out_channels,
                            shape.in_channels / shape.groups, &WindowAxis::kernel);
  const Expr output =
      dense("y", BufferRole::kOutput, shape.batch, shape.out_channels, &WindowAxis::output);
  program.regions = {ConvRegion{shape.batch,
                                shape.in_channels,
                                shape.out_channels,
                                shape.groups,
                                shape.transposed,
                                shape.axes,
                                shape.type,
                                Load(0, shape.type, input),
                                Load(1, shape.type, weight),
                                {{2, output, Input(0, DType::kF32), nullptr}}}};
  return program;
}

struct AttentionShape {
  int64_t batch, queries, keys, depth, value_depth;
  bool causal = false;
  DType type = DType::kF32;
};

// A causal mask here hides the query's own key too, so that the first row is masked whole.
inline Program AttentionProgram(const AttentionShape& shape) {
  Program program;
  const auto dense = [&](BufferRole role, int64_t rows, int64_t columns, bool transposed) {
    program.buffers.push_back({std::string(1, "qkvo"[program.buffers.size()]), role, shape.type,
                               shape.batch * rows * columns});
    return test::Offset(test::Vars({shape.batch, rows, columns}),
                        {rows * columns, transposed ? 1 : columns, transposed ? rows : 1});
  };
  const Expr query = dense(BufferRole::kInput, shape.queries, shape.depth, false);
  const Expr key = dense(BufferRole::kInput, shape.keys, shape.depth, false);
  const Expr value = dense(BufferRole::kInput, shape.value_depth, shape.keys, true);
  const Expr output = dense(BufferRole::kOutput, shape.queries, shape.value_depth, false);
  const std::vector<Expr> at = test::Vars({shape.batch, shape.queries, shape.keys});
  Expr score = Binary(Op::kMul, Input(0, DType::kF32), FloatConst(0.25));
  if (shape.causal) score = Select(Binary(Op::kLt, at[2], at[1]), score, FloatConst(-INFINITY));
  program.regions = {AttentionRegion{shape.batch,
                                     shape.queries,
                                     shape.keys,
                                     shape.depth,
                                     shape.value_depth,
                                     shape.type,
                                     Load(0, shape.type, query),
                                     Load(1, shape.type, key),
                                     score,
                                     shape.causal,
                                     Load(2, shape.type, value),
                                     {{3, output, Input(0, DType::kF32), nullptr}}}};
  return program;
}

inline AttentionShape RandomAttention(std::mt19937_64& random) {
  return {Between(random, 1, 2),   Between(random, 5, 200), Between(random, 5, 300),
          Between(random, 5, 140), Between(random, 5, 140), random() % 2 == 0};
}

inline MatmulShape RandomMatmul(std::mt19937_64& random) {
  const auto side = [&](int64_t most) {
    return Between(random, 1, most / 4) * (random() % 2 == 0 ? 4 : 3);
  };
  return {side(300),         side(300),        side(200), Between(random, 1, 2),
          random() % 2 == 0, random() % 2 == 0};
}

inline ConvShape RandomConv(std::mt19937_64& random) {
  ConvShape shape{.batch = Between(random, 1, 2), .transposed = random() % 2 == 0};
  shape.groups = random() % 3 == 0 ? Between(random, 2, 4) : 1;
  shape.in_channels = shape.groups * Between(random, 1, 24 / shape.groups);
  shape.out_channels = shape.groups * Between(random, 1, 72 / shape.groups);
  const int64_t dimensions = Between(random, 1, 3);
  const int64_t longest = (dimensions == 1   ? 300
                           : dimensions == 2 ? 24
                                             : 6) /
                          (shape.transposed ? 2 : 1);
  for (int64_t i = 3 - dimensions; i < 3; ++i) {
    WindowAxis& axis = shape.axes[i];
    axis.kernel = Between(random, 1, dimensions == 3 ? 3 : 4);
    axis.stride = random() % 2 == 0 ? 1 : Between(random, 1, dimensions == 3 ? 2 : 3);
    axis.dilation = random() % 3 == 0 ? 2 : 1;
    axis.padding = Between(random, 0, (axis.kernel - 1) / 2);
    axis.input = (axis.kernel - 1) * axis.dilation + Between(random, 1, longest);
  }
  return shape;
}

// Each technique is on with probability one half, and those in `always` for certain.
inline Genes RandomGenes(std::mt19937_64& random, const Program& program,
                         const test::CheckOptions& options,
                         const std::vector<std::string>& always) {
  const Target target = FindTarget(options.target);
  Genes genes;
  for (const TechniqueSpec& spec :
       TechniquesFor({program.regions[0], program.buffers, target, options.precision})) {
    if (random() % 2 == 0 && !spec.required && std::ranges::count(always, spec.name) == 0) continue;
    Parameters& parameters = genes[spec.name];
    for (const ParameterSpec& parameter : spec.parameters) {
      parameters[parameter.name] = parameter.values[random() % parameter.values.size()];
    }
  }
  return genes;
}

inline Genes FirstSeed(const Program& program, const test::CheckOptions& options) {
  const Target target = FindTarget(options.target);
  return SeedsFor({program.regions[0], program.buffers, target, options.precision}).front();
}

// For a chip of a few multiprocessors, so that each resident block takes several tiles. Empty if
// the scheduler refuses.
inline std::optional<ProgramPlan> PlanForTinyChip(const Program& program, const Genes& genes,
                                                  const test::CheckOptions& options,
                                                  int multiprocessors = 2) {
  Target target = FindTarget(options.target);
  target.multiprocessors = multiprocessors;
  const Resolution resolution =
      ResolveRegion({program.regions[0], program.buffers, target, options.precision}, genes);
  if (std::holds_alternative<Refusal>(resolution)) return std::nullopt;
  return test::PlanOf(program, std::get<RegionPlan>(resolution), options);
}

// SCE_TEST_CASES=200 runs a longer sweep.
inline int CaseCount(int usual) {
  const char* asked = std::getenv("SCE_TEST_CASES");  // NOLINT(concurrency-mt-unsafe)
  return asked == nullptr ? usual : std::stoi(asked);
}

}  // namespace sce::tensor_test
