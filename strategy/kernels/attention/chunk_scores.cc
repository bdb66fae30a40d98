#include "strategy/kernels/attention/chunk_scores.h"

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "strategy/kernels/attention/parameters.cuh"

namespace sce::tensor {
namespace {

// Takes the constant factors off the mask's value, and returns their product.
double TakeScale(AttentionMask& mask) {
  constexpr double kWidestFactor = 1 << 20;
  double scale = 1;
  while (mask.value->op == Op::kMul && mask.value->args[1]->op == Op::kConst) {
    const double more = scale * mask.value->args[1]->real;
    if (!(more > 1 / kWidestFactor && more < kWidestFactor)) break;
    scale = more;
    mask.value = Expr(mask.value->args[0]);
  }
  return scale;
}

// The greatest length up to `most` for which `holds`, if it holds for all shorter ones too.
template <class Predicate>
int64_t Longest(int64_t most, Predicate holds) {
  int64_t length = 0;
  for (auto step = static_cast<int64_t>(std::bit_floor<uint64_t>(most)); step > 0; step /= 2) {
    if (length + step <= most && holds(length + step)) length += step;
  }
  return length;
}

// The four values of ChunkRange, for the most keys that may come.
std::array<int64_t, 4> RangeOfTile(const AttentionRegion& attention, const Expr& by_position,
                                   Span queries, int64_t chunk_keys) {
  constexpr int64_t kMostEdgeChunks = 8;
  const int64_t most_keys = attention.keys.most();
  const auto are = [&](Coverage coverage, int64_t first, int64_t end) {
    const Span keys = {first * chunk_keys, std::min(end * chunk_keys, most_keys)};
    return CoverageOf(by_position, attention.batch, queries, keys) == coverage;
  };
  const int64_t chunks = CeilDiv(most_keys, chunk_keys);
  const int64_t first = Longest(chunks - 1, [&](int64_t n) { return are(Coverage::kNone, 0, n); });
  const int64_t end = chunks - Longest(chunks - first - 1, [&](int64_t n) {
                        return are(Coverage::kNone, chunks - n, chunks);
                      });
  const int64_t end_whole = std::min(end, most_keys / chunk_keys);
  for (int64_t open = first; open < std::min(end_whole, first + kMostEdgeChunks); ++open) {
    if (!are(Coverage::kAll, open, open + 1)) continue;
    const int64_t length =
        Longest(end_whole - open, [&](int64_t n) { return are(Coverage::kAll, open, open + n); });
    return {first, end, open, open + length};
  }
  return {first, end, 0, 0};
}

}  // namespace

void AddScoreScale(const AttentionRegion& attention, int64_t chunk_keys, KernelPlan& kernel) {
  AttentionMask mask(attention);
  kernel.functors.push_back({.name = "scale", .results = {FloatConst(TakeScale(mask))}});
  AddParameters(kernel, SoftmaxParameters{.kQueries = attention.queries,
                                          .kKeys = attention.keys,
                                          .kChunkKeys = chunk_keys,
                                          .kZeroMaskedRows = attention.zero_masked_rows});
}

int64_t AddChunkScores(const AttentionRegion& attention, const ScoreTiling& tiling,
                       KernelPlan& kernel) {
  AddScoreScale(attention, tiling.chunk_keys, kernel);
  AttentionMask mask(attention);
  TakeScale(mask);
  const int width = attention.keys % 2 == 0 ? 2 : 1;
  for (const auto& [name, score] :
       {std::pair("score", mask.Score()),
        std::pair("open_score", tiling.scans_mask ? mask.value : mask.ScoreByData())}) {
    kernel.functors.push_back({.name = name,
                               .extents = {attention.batch, attention.queries, attention.keys},
                               .vector_var = 2,
                               .width = width,
                               .inputs = {DType::kF32},
                               .results = {score}});
  }
  const bool unmasked = mask.by_position->op == Op::kConst && mask.by_position->integer != 0;
  const bool tables = tiling.skips_masked && !unmasked;
  AddParameters(kernel, RunningSoftmaxParameters{
                            .kScoreWidth = width,
                            .kChunkTables = tables,
                            .kOpenChunks = unmasked ? attention.keys / tiling.chunk_keys : Extent(),
                            .kBFloat16 = attention.operand_type == DType::kBF16});
  if (!tables) {
    return CeilDiv(attention.queries.hint(), tiling.tile_queries) *
           CeilDiv(attention.keys.hint(), tiling.chunk_keys);
  }
  kernel.tables = {{"first_chunk", {}}, {"end_chunk", {}}, {"first_open", {}}, {"end_open", {}}};
  int64_t chunks = 0;
  for (int64_t top = 0; top < attention.queries.most(); top += tiling.tile_queries) {
    const Span queries = {top, std::min(top + tiling.tile_queries, attention.queries.most())};
    const auto range = RangeOfTile(attention, mask.by_position, queries, tiling.chunk_keys);
    for (size_t i = 0; i < range.size(); ++i) {
      kernel.tables[i].values.push_back(static_cast<int32_t>(range[i]));
    }
    const int64_t end = std::min(range[1], CeilDiv(attention.keys.hint(), tiling.chunk_keys));
    if (top < attention.queries.hint()) chunks += std::max<int64_t>(end - range[0], 1);
  }
  return chunks;
}

}  // namespace sce::tensor
