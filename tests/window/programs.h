// Programs of one window region, for tests.
#pragma once

#include <random>
#include <string>
#include <utility>
#include <vector>

#include "tests/support/kernel_check.h"

namespace sce::window_test {

enum class Kind : uint8_t { kMax, kAverage, kDepthwise };

struct Shape {
  Kind kind;
  int64_t batch;
  int64_t channels;
  std::vector<WindowAxis> axes;  // One to three.
  DType type = DType::kF32;
  int64_t row_gap = 0;  // Unused elements after each row of the input, and before the first.
  bool fused = false;   // Adds work before and after that would be wrong on padding.
  bool channels_last = false;
};

inline WindowAxis Along(int64_t input, int64_t kernel, int64_t stride = 1, int64_t padding = 0,
                        int64_t dilation = 1) {
  const int64_t output = (input + 2 * padding - (kernel - 1) * dilation - 1) / stride + 1;
  return {input, output, kernel, stride, dilation, padding};
}

inline Program ProgramOf(const Shape& shape) {
  WindowRegion region{};
  region.batch = shape.batch;
  region.channels = shape.channels;
  region.op = shape.kind == Kind::kMax ? ReduceOp::kMax : ReduceOp::kSum;
  std::copy(shape.axes.begin(), shape.axes.end(), region.axes.end() - std::ssize(shape.axes));
  const auto& [d, h, w] = region.axes;
  // The offset of a row-major element, and the number of elements.
  const auto dense = [&](const std::vector<int64_t>& extents, int64_t gap) {
    std::vector<int64_t> strides(extents.size(), 1);
    int64_t size = extents.back() + gap;
    for (size_t i = extents.size() - 1; i-- > 0;) {
      strides[i] = size;
      size *= extents[i];
    }
    if (shape.channels_last && extents.size() == 5) {
      for (size_t i = 2; i < 5; ++i) strides[i] *= shape.channels;
      strides[1] = 1;
    }
    return std::pair(test::Offset(test::Vars(extents), strides, gap), size + gap);
  };
  const auto [from, inputs] =
      dense({shape.batch, shape.channels, d.input, h.input, w.input}, shape.row_gap);
  const auto [tap, taps] = dense({shape.channels, d.kernel, h.kernel, w.kernel}, 0);
  const auto [to, outputs] = dense({shape.batch, shape.channels, d.output, h.output, w.output}, 0);

  region.input = Load(0, shape.type, from);
  const DType type = region.input->type;
  Expr result = Input(0, type);
  if (shape.kind == Kind::kDepthwise) region.weight = Load(1, shape.type, tap);
  if (shape.kind == Kind::kAverage && IsFloat(type)) {
    const auto count = static_cast<double>(d.kernel * h.kernel * w.kernel);
    result = Binary(Op::kMul, result, FloatConst(1 / count, type));
  }
  if (shape.fused) {
    const Expr of_channel = Load(1, shape.type, Var(1, shape.channels));
    region.input = Binary(Op::kAdd, region.input, of_channel);
    result = Binary(Op::kSub, result, of_channel);
  }
  region.stores = {{2, to, result, nullptr}};
  return {{{"x", BufferRole::kInput, shape.type, inputs},
           {"w", BufferRole::kInput, shape.type, taps},
           {"y", BufferRole::kOutput, shape.type, outputs}},
          {region}};
}

// Full-sized layers: lines, images and volumes, dense and strided, past 2^31 elements, and tiny.
inline std::vector<Shape> LargeShapes() {
  const auto cube = [](const WindowAxis& axis) { return std::vector{axis, axis, axis}; };
  const auto square = [](const WindowAxis& axis) { return std::vector{axis, axis}; };
  return {
      {Kind::kMax, 64, 192, {Along(65536, 8, 1, 4, 3)}},
      {Kind::kMax, 32, 64, square(Along(512, 4, 1, 1))},
      {Kind::kMax, 16, 32, cube(Along(128, 3, 2, 1, 3))},
      {Kind::kAverage, 64, 128, {Along(65536, 8, 1, 4)}},
      {Kind::kAverage, 16, 64, square(Along(2048, 11, 11))},
      {Kind::kAverage, 16, 32, {Along(128, 3, 2, 1), Along(128, 3, 2, 1), Along(256, 3, 2, 1)}},
      {Kind::kDepthwise, 16, 64, square(Along(512, 3))},
      {Kind::kDepthwise, 64, 8, {Along(512, 3), Along(512, 1)}},
      {Kind::kDepthwise, 64, 128, {Along(256, 3), Along(512, 3)}},
      {Kind::kDepthwise, 32, 128, {Along(128, 3), Along(256, 7)}},
      {Kind::kDepthwise, 16, 64, square(Along(512, 3, 1, 1))},
      {Kind::kDepthwise, 256, 960, square(Along(7, 3, 1, 1))},
      {Kind::kDepthwise, 64, 96, square(Along(56, 7, 1, 3)), DType::kBF16},
      {Kind::kDepthwise, 32, 128, square(Along(56, 31, 1, 15))},
      {Kind::kMax, 128, 64, square(Along(112, 3, 2, 1)), DType::kF16},
      {Kind::kMax, 1, 1, {Along(int64_t{3} << 30, 5, 2, 2)}},
  };
}

inline int64_t Between(std::mt19937_64& random, int64_t low, int64_t high) {
  return low + static_cast<int64_t>(random() % static_cast<uint64_t>(high - low + 1));
}

template <class T>
T OneOf(std::mt19937_64& random, const std::vector<T>& values) {
  return values[random() % values.size()];
}

inline Shape RandomShape(std::mt19937_64& random) {
  Shape shape{OneOf<Kind>(random, {Kind::kMax, Kind::kAverage, Kind::kDepthwise}),
              Between(random, 1, 3),
              Between(random, 1, 4),
              {}};
  const int64_t rank = OneOf<int64_t>(random, {1, 2, 2, 3});
  for (int64_t i = 0; i < rank; ++i) {
    const bool last = i == rank - 1;
    const int64_t kernel = Between(random, 1, last && rank < 3 ? 9 : 4);
    const int64_t dilation = OneOf<int64_t>(random, {1, 1, 1, 2, 3});
    const int64_t span = (kernel - 1) * dilation + 1;
    const int64_t padding =
        Between(random, 0, shape.kind == Kind::kDepthwise ? span + 1 : span / 2);
    const int64_t widest = OneOf<int64_t>(random, {6, 40, rank == 1 ? 3000 : rank == 2 ? 300 : 70});
    int64_t input =
        std::max<int64_t>(span - 2 * padding, 1) + Between(random, 0, last ? widest : 16);
    if (last) input += -input & (OneOf<int64_t>(random, {1, 2, 4, 8, 8}) - 1);
    shape.axes.push_back(
        Along(input, kernel, OneOf<int64_t>(random, {1, 1, 1, 2, 2, 3, 5}), padding, dilation));
    if (random() % 8 == 0) ++shape.axes.back().output;  // As with ceil_mode.
  }
  shape.type = OneOf<DType>(random, {DType::kF32, DType::kF32, DType::kF32, DType::kF32,
                                     DType::kF16, DType::kBF16, DType::kF64, DType::kI32});
  // The interpreter has no lowest integer to give a window that holds only padding.
  if (shape.type == DType::kI32 && shape.kind == Kind::kMax) shape.kind = Kind::kAverage;
  shape.row_gap = OneOf<int64_t>(random, {0, 0, 0, 1, 4});
  shape.fused = random() % 4 == 0;
  return shape;
}

inline Genes RandomGenes(std::mt19937_64& random) {
  const auto any = [&](const std::vector<int64_t>& values) { return OneOf(random, values); };
  Genes genes = {
      {"block_size", {{"threads", any({32, 64, 128, 256})}}},
      {"register_tile", {{"columns", any({1, 2, 3, 4, 4, 8})}, {"rows", any({1, 2, 3})}}},
      {"block_tile", {{"lanes", any({1, 5, 8, 32, 32, 64, 96})}, {"planes", any({1, 1, 2, 5})}}}};
  if (random() % 6 != 0) {
    genes["sliding_window"] = {{"unroll", any({1, 2, 3, 4})}, {"steps", any({1, 2, 3, 8})}};
  } else if (random() % 2 == 0) {
    genes["split_window"] = {{"lanes", any({2, 8, 32})}};
  }
  if (random() % 5 != 0) genes["vector_access"];
  if (random() % 4 == 0) genes["prefetch_l2"] = {{"steps", any({1, 3})}};
  for (const char* name :
       {"prefetch", "shuffle_halo", "streaming_stores", "aligned_stores", "slide_across_planes"}) {
    if (random() % 2 == 0) genes[name];
  }
  for (const char* name : {"separable_window", "separable_window", "shared_halo", "whole_planes"}) {
    if (random() % 4 == 0) genes[name];
  }
  return genes;
}

inline std::string Describe(const Shape& shape, const Genes& genes) {
  std::string text = "kind " + std::to_string(static_cast<int>(shape.kind)) + ", " +
                     std::string(NameOf(shape.type)) + ", planes " +
                     std::to_string(shape.batch * shape.channels);
  for (const WindowAxis& a : shape.axes) {
    text += ", axis";
    for (const int64_t n : {a.input, a.output, a.kernel, a.stride, a.dilation, a.padding}) {
      text += " " + std::to_string(n);
    }
  }
  text += ":";
  for (const auto& [name, parameters] : genes) {
    text += " " + name;
    for (const auto& [key, value] : parameters) text += " " + key + "=" + std::to_string(value);
  }
  return text;
}

}  // namespace sce::window_test
