// A scan whose rows lie side by side in memory: each thread walks down a vector of them.
#pragma once

#include "strategy/kernels/scan/element.cuh"
#include "strategy/kernels/scan/parameters.cuh"

namespace sce {
namespace scan {

template <class Config>
class ColumnScanner {
  using Of = Elements<Config>;
  using Index = typename Config::Index;
  using Position = typename Config::Position;
  using Value = typename Of::Value;
  static constexpr int kWidth = Config::kWidth;
  // No product of this many float32 values leaves float64's range.
  static constexpr int kValueLength = 4;

 public:
  SCE_DEVICE ColumnScanner(const typename Config::Args& args, Index slab, Index column)
      : args_(args), slab_(slab), column_(column) {
    SCE_UNROLL
    for (int lane = 0; lane < kWidth; ++lane) carry_[lane] = Of::Carry::identity();
  }

  template <int kCount>
  SCE_DEVICE void scan_batch(Position first) {
    typename Of::Element elements[kCount][kWidth];
    SCE_UNROLL
    for (int i = 0; i < kCount; ++i) Config::load(args_, slab_, column_, first + i, elements[i]);
    typename Of::ValueState before[kWidth];
    typename Of::ValueState since[kWidth];
    SCE_UNROLL
    for (int i = 0; i < kCount; ++i) {
      typename Of::Result results[kWidth];
      SCE_UNROLL
      for (int lane = 0; lane < kWidth; ++lane) {
        const auto value = Of::lift(elements[i][lane], first + i);
        if (i % kValueLength == 0) before[lane] = Of::lower(carry_[lane]);
        since[lane] = i % kValueLength == 0 ? value : Value::merge(since[lane], value);
        results[lane] = Of::result(Value::merge(before[lane], since[lane]));
        if ((i + 1) % kValueLength == 0 || i + 1 == kCount) {
          carry_[lane] = Of::extend(carry_[lane], since[lane]);
        }
      }
      Config::store(args_, slab_, column_, first + i, results);
    }
  }

 private:
  const typename Config::Args& args_;
  Index slab_;
  Index column_;
  typename Of::CarryState carry_[kWidth];
};

}  // namespace scan

template <class Config>
SCE_DEVICE void scan_columns(const typename Config::Args& args) {
  static_assert(kHasParameters<Config, scan::ScanParameters>);
  using Position = typename Config::Position;
  const uint64_t per_slab = value_of(args, Config::kColumns) / Config::kWidth;
  const uint64_t index =
      static_cast<uint64_t>(block_index()) * Config::kBlockThreads + thread_index();
  if (index >= per_slab * value_of(args, Config::kSlabs)) return;
  scan::ColumnScanner<Config> scanner(args, index / per_slab, index % per_slab * Config::kWidth);

  const Position length = value_of(args, Config::kLength);
  const Position end = length - length % Config::kBatch;
  if constexpr (most_of(Config::kLength) >= Config::kBatch) {
    SCE_NO_UNROLL
    for (Position first = 0; first < end; first += Config::kBatch) {
      scanner.template scan_batch<Config::kBatch>(first);
    }
  }
  if constexpr (varies(Config::kLength)) {
    SCE_NO_UNROLL
    for (Position at = end; at < length; ++at) scanner.template scan_batch<1>(at);
  } else if constexpr (Config::kLength % Config::kBatch > 0) {
    scanner.template scan_batch<Config::kLength % Config::kBatch>(end);
  }
}

}  // namespace sce
