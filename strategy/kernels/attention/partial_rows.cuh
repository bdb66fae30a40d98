// Attention's output over some of the keys, and the kernel that merges such shares.
#pragma once

#include "strategy/kernels/attention/running_softmax.cuh"

namespace sce::tensor {

// The largest score, and the total of the weights relative to it.
struct alignas(8) RowSummary {
  float top, total;
};

// A few neighbouring columns of one row.
template <class Config>
struct RowPiece {
  static_assert(kHasParameters<Config, ShareParameters>);
  using Args = typename Config::Args;
  using Index = typename Config::Index;
  static constexpr int kWidth = Config::kStoreWidth;
  static constexpr int kPerRow = Config::kValueDepth / kWidth;

  SCE_DEVICE void merge(const Args& args, const RowPiece& other) {
    const float top = math::fmax(summary.top, other.summary.top);
    const float own = rescaling<Config>(args, summary.top, top);
    const float theirs = rescaling<Config>(args, other.summary.top, top);
    summary = {top, summary.total * own + other.summary.total * theirs};
    SCE_UNROLL
    for (int i = 0; i < kWidth; ++i) sums[i] = sums[i] * own + other.sums[i] * theirs;
  }

  SCE_DEVICE void write(const Args& args, int batch, Index query, int column) {
    const float factor = normalizer<Config>(summary.total);
    SCE_UNROLL
    for (int i = 0; i < kWidth; ++i) sums[i] *= factor;
    Config::write(args, batch, query, column, 0, sums.lanes);
  }

  // Here rows run through all batches.
  SCE_DEVICE void save(const Args& args, int64_t row, int split, int column) const {
    const int64_t share = row * Config::kSplits + split;
    ptx::store_global(ptx::as_vector<kWidth>(args.shares + share * Config::kValueDepth + column),
                      sums);
    if (column == 0) {
      ptx::store_global(reinterpret_cast<RowSummary*>(args.summaries) + share, summary);
    }
  }

  static SCE_DEVICE RowPiece load(const Args& args, int64_t row, int split, int column) {
    const int64_t share = row * Config::kSplits + split;
    return {ptx::load_global(reinterpret_cast<const RowSummary*>(args.summaries) + share),
            ptx::load_global(
                ptx::as_vector<kWidth>(args.shares + share * Config::kValueDepth + column))};
  }

  RowSummary summary = {-math::infinity(), 0};
  Vector<float, kWidth> sums = {};
};

}  // namespace sce::tensor

namespace sce {

// kMergeLanes neighbouring threads take a piece, so that each has only a few shares to wait for.
template <class Config>
SCE_DEVICE void merge_attention(const typename Config::Args& args) {
  static_assert(kHasParameters<Config, tensor::MergeParameters>);
  using Piece = tensor::RowPiece<Config>;
  constexpr int kLanes = Config::kMergeLanes;
  const int64_t count =
      int64_t{value_of(args, Config::kBatch)} * value_of(args, Config::kQueries) * Piece::kPerRow;
  const int64_t number = (int64_t{block_index()} * Config::kThreads + thread_index()) / kLanes;
  const int64_t row = min_of(number, count - 1) / Piece::kPerRow;
  const int column = static_cast<int>(number % Piece::kPerRow) * Piece::kWidth;
  Piece pieces[ceil_div(Config::kSplits, kLanes)];
  SCE_UNROLL
  for (int first = 0; first < Config::kSplits; first += kLanes) {
    const int split = first + thread_index() % kLanes;
    if (split < Config::kSplits) pieces[first / kLanes] = Piece::load(args, row, split, column);
  }
  SCE_UNROLL
  for (int i = 1; i < ceil_div(Config::kSplits, kLanes); ++i) pieces[0].merge(args, pieces[i]);
  Piece whole = ptx::warp_reduce<kLanes>(pieces[0], [&](Piece a, const Piece& b) {
    a.merge(args, b);
    return a;
  });
  if (number < count && thread_index() % kLanes == 0) {
    whole.write(args, static_cast<int>(row / value_of(args, Config::kQueries)),
                row % value_of(args, Config::kQueries), column);
  }
}

}  // namespace sce
