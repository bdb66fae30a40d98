#include "strategy/schedule/typical_regions.h"

namespace sce {
namespace {

// The row-major offset of coordinates with these extents.
Expr DenseOffsetOver(const std::vector<int64_t>& extents) {
  Expr offset = IndexConst(0);
  for (size_t i = 0; i < extents.size(); ++i) {
    offset = Binary(Op::kAdd, Binary(Op::kMul, offset, IndexConst(extents[i])),
                    Var(static_cast<int>(i), extents[i]));
  }
  return offset;
}

}  // namespace

Program TypicalRegions() {
  constexpr int64_t kSide = 4096;
  constexpr int64_t kElements = kSide * kSide;
  const auto read = [](int buffer, const std::vector<int64_t>& extents) {
    return Load(buffer, DType::kF32, DenseOffsetOver(extents));
  };
  const auto write = [](const std::vector<int64_t>& extents, Expr value = Input(0, DType::kF32)) {
    return std::vector<Store>{{2, DenseOffsetOver(extents), std::move(value), nullptr}};
  };
  const std::vector<int64_t> matrix = {1, kSide, kSide};
  const std::vector<int64_t> images = {16, 64, 1, 128, 128};
  const std::vector<int64_t> heads = {64, 2048, 128};
  const WindowAxis side = {.input = 128, .output = 128, .kernel = 3, .padding = 1};
  const WindowAxes axes = {WindowAxis{}, side, side};
  return {.buffers = {{"x", BufferRole::kInput, DType::kF32, kElements},
                      {"w", BufferRole::kInput, DType::kF32, kElements},
                      {"y", BufferRole::kOutput, DType::kF32, kElements}},
          .regions = {
              MapRegion{{kElements}, write({kElements}, read(0, {kElements}))},
              RowRegion{{kSide},
                        {kSide},
                        {{ReduceOp::kSum, read(0, {kSide, kSide})}},
                        {},
                        write({kSide, kSide},
                              Binary(Op::kDiv, read(0, {kSide, kSide}), Input(0, DType::kF32)))},
              ScanRegion{
                  {kSide}, kSide, ReduceOp::kSum, read(0, {kSide, kSide}), write({kSide, kSide})},
              WindowRegion{16, 64, axes, ReduceOp::kMax, read(0, images), nullptr, write(images)},
              ContractRegion{1, kSide, kSide, kSide, DType::kF32, read(0, matrix), read(1, matrix),
                             write(matrix)},
              ConvRegion{16, 64, 64, 1, false, axes, DType::kF32, read(0, images),
                         read(1, {64, 64, 1, 3, 3}), write(images)},
              AttentionRegion{64, 2048, 2048, 128, 128, DType::kF32, read(0, heads), read(1, heads),
                              Input(0, DType::kF32), false, read(1, {64, 128, 2048}), write(heads)},
              SegmentRegion{1, kSide, kSide, kSide, Var(1, kSide), IntConst(1, DType::kBool),
                            read(0, matrix), write(matrix)},
              RecurrenceRegion{Cell::kGru, 512, 8, 1, 256, read(0, {512, 8, 1, 3, 256}),
                               read(1, {1, 3, 256, 256}), read(1, {1, 3, 256}),
                               read(0, {1, 1, 8, 256}), write({512, 8, 1, 256})},
              AttentionGradientRegion{64,
                                      2048,
                                      2048,
                                      128,
                                      128,
                                      DType::kBF16,
                                      read(0, heads),
                                      read(1, heads),
                                      read(1, heads),
                                      read(0, heads),
                                      Input(0, DType::kF32),
                                      read(0, {64, 2048}),
                                      read(1, {64, 2048}),
                                      {{AttentionGradientRegion::Of::kKeys, write(heads)}}},
          }};
}

}  // namespace sce
