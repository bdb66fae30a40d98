// A chunk of keys or of values in shared memory, in swizzled panels with a line for each key.
#pragma once

#include "strategy/kernels/attention/parameters.cuh"
#include "strategy/kernels/matmul/accumulator.cuh"
#include "strategy/kernels/matmul/operand_format.cuh"

namespace sce::tensor {

template <class Config, bool kIsKeys>
class alignas(128) KeyRows {
  using Args = typename Config::Args;
  using Index = typename Config::Index;
  static constexpr int kDepth = kIsKeys ? Config::kDepth : Config::kValueDepth;

 public:
  static constexpr int kColumns = round_up(kDepth, 16);

  // `column` is below 64.
  SCE_DEVICE uint32_t address(int row, int column) const {
    return ptx::shared_address(bytes_) + swizzle(row * 128 + 2 * column);
  }
  // The same place, multiples of 16 further on. Its column must be below 16, or move by panels.
  static SCE_DEVICE uint32_t moved(uint32_t address, int rows, int columns) {
    return (address ^ columns % kPanelSide * 2) + rows * 128 + columns / kPanelSide * kBytes;
  }

  // The whole block starts to fetch the keys from `first` on. What lies past either end is zero.
  template <int kThreads>
  SCE_DEVICE void fetch(const Args& args, int batch, Index first) {
    constexpr int kRowsAtOnce = kThreads / 8;
    SCE_UNROLL
    for (int i = 0; i < Config::kChunkKeys; i += kRowsAtOnce) {
      const int row = i + thread_index() / 8;
      const bool has_key = is_multiple(Config::kKeys, Config::kChunkKeys) ||
                           first + row < value_of(args, Config::kKeys);
      fetch_row(args, batch, has_key ? first + row : first, has_key,
                address(row, thread_index() % 8 * 8));
    }
  }

 private:
  static constexpr int kBytes = Config::kChunkKeys * 128;  // Of one panel.

  // Eight neighbouring threads share a row.
  static SCE_DEVICE void fetch_row(const Args& args, int batch, Index key, bool has_key,
                                   uint32_t to) {
    constexpr bool kCopies = kIsKeys ? Config::kCopiesKeys : Config::kCopiesValues;
    const uint16_t* from = nullptr;
    if constexpr (kCopies) from = source(args, batch, key);
    SCE_UNROLL
    for (int first = 0; first < kColumns; first += 64) {
      const int column = first + thread_index() % 8 * 8;
      if (first + 64 > kColumns && column >= kColumns) continue;
      if constexpr (kCopies) {
        const bool inside = first + 64 <= kDepth || column < kDepth;
        ptx::cp_async<16>(moved(to, 0, first), from + (inside ? column : 0),
                          has_key && inside ? 16 : 0);
      } else {
        const Packed<8> packed = compute(args, batch, key, column);
        ptx::store_shared(moved(to, 0, first), has_key ? packed : Packed<8>{});
      }
    }
  }

  static SCE_DEVICE const uint16_t* source(const Args& args, int batch, Index key) {
    Index start[1];
    if constexpr (kIsKeys) {
      Config::key_start(args, batch, key, start);
      return &args.key_source[start[0]].bits;
    } else {
      Config::value_start(args, batch, key, start);
      return &args.value_source[start[0]].bits;
    }
  }

  static SCE_DEVICE Packed<8> compute(const Args& args, int batch, Index key, int column) {
    constexpr int kWidth = kDepth % 8 == 0 ? 8 : 1;
    float values[8];
    SCE_UNROLL
    for (int i = 0; i < 8; i += kWidth) {
      const bool inside = kDepth == kColumns || column + i < kDepth;
      float read[kWidth];
      if constexpr (kIsKeys) {
        Config::read_key(args, batch, key, inside ? column + i : 0, read);
      } else {
        Config::read_value(args, batch, key, inside ? column + i : 0, read);
      }
      SCE_UNROLL
      for (int j = 0; j < kWidth; ++j) values[i + j] = inside ? read[j] : 0.0f;
    }
    return pack<Config::kBFloat16, false>(values);
  }

  uint8_t bytes_[ceil_div(kColumns, kPanelSide) * kBytes];
};

}  // namespace sce::tensor
