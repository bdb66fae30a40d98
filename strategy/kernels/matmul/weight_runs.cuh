// One row of weights as a lane reads it: in runs of neighbours, each of which is one load.
#pragma once

#include "strategy/kernels/matmul/operand_format.cuh"
#include "strategy/kernels/matmul/parameters.cuh"
#include "strategy/kernels/matmul/quantized_weights.cuh"

namespace sce::tensor {

template <class Config>
class WeightRuns {
  static_assert(kHasParameters<Config, WeightRunParameters>);
  using Args = typename Config::Args;
  using Index = typename Config::Index;
  using Stored = typename Config::Stored;
  static constexpr int kRun = Config::kRun;
  static constexpr bool kQuantized = QuantizedParameters<Config>::kBits > 0;
  // In words, or the compiler would give each byte a register.
  static constexpr int kPerWord = 4 / sizeof(Stored);

 public:
  using Words = Vector<uint32_t, Config::kStoredInRun / kPerWord>;
  static constexpr bool kReorders = QuantizedParameters<Config>::kReorders;

  struct Run {
    Words words;
    RunScales scales;
  };

  // The rows of siblings follow those of the product's own weights.
  SCE_DEVICE WeightRuns(const Args& args, int batch, Index row) : batch_(batch), row_(row) {
    Index part[1], offset[1];
    Config::start_b(args, batch, row, part, offset);
    const Stored* source = args.source_b;
    if constexpr (Config::kParts > 1) source = part[0] == 1 ? args.source_b1 : source;
    if constexpr (Config::kParts > 2) source = part[0] == 2 ? args.source_b2 : source;
    words_ = reinterpret_cast<const Words*>(source + offset[0]);
  }

  SCE_DEVICE const Words* words_at(Index k) const { return words_ + number_of(k); }

  SCE_DEVICE RunScales scales_at(const Args& args, Index k) const {
    RunScales scales = {};
    if constexpr (kQuantized) {
      Config::scales_b(args, batch_, row_, number_of(k), scales.zero, scales.scale, scales.shift);
    }
    return scales;
  }

  // Where a piece of eight values of the other operand lies in its row of shared memory. A quarter
  // of a warp reads a piece of each of four runs in two rows. This puts those in different banks,
  // and moves no piece out of its 128 bytes. Any other order would slow the copy down severalfold.
  static SCE_DEVICE int place_of(int row, int piece) {
    return piece ^ (row % 2 * (kRun == 8 ? 4 : 1)) ^ (kRun == 32 ? piece / 8 % 2 * 2 : 0);
  }

  // Gives zeros unless it `exists`.
  SCE_DEVICE void expand(const Args& args, Index k, bool exists, const Run& run,
                         uint32_t (&pairs)[kRun / 2]) const {
    if constexpr (kQuantized) {
      expand_quantized<Config>(run.words, run.scales, pairs);
    } else if constexpr (Config::kExpands) {
      decltype(widen(Stored{})) stored[kRun];
      SCE_UNROLL
      for (int i = 0; i < kRun; ++i) {
        const int at = i * Config::kStoredInRun / kRun;
        const uint32_t bits = run.words[at / kPerWord] >> at % kPerWord * (32 / kPerWord);
        stored[i] = widen(bit_cast<Stored>(static_cast<ptx::Bits<Stored>>(bits)));
      }
      float weights[kRun];
      Config::expand_b(args, batch_, row_, exists ? k : 0, stored, weights);
      SCE_UNROLL
      for (int i = 0; i < kRun / 2; ++i) {
        const float pair[2] = {weights[2 * i], weights[2 * i + 1]};
        pairs[i] = pack<Config::kBFloat16, false>(pair)[0];
      }
    } else {
      SCE_UNROLL
      for (int i = 0; i < kRun / 2; ++i) pairs[i] = run.words[i];
    }
    SCE_UNROLL
    for (uint32_t& pair : pairs) pair = exists ? pair : 0;
  }

  // Eight values of the other operand, in the order in which `expand` gives their weights.
  static SCE_DEVICE Packed<8> in_order_of_pairs(const Packed<8>& eight) {
    const auto at = [&](int place) {
      return eight[Config::order(place) / 2] >> Config::order(place) % 2 * 16 & 0xffff;
    };
    Packed<8> ordered;
    SCE_UNROLL
    for (int i = 0; i < 4; ++i) ordered[i] = at(2 * i) | at(2 * i + 1) << 16;
    return ordered;
  }

 private:
  static SCE_DEVICE Index number_of(Index k) {
    return static_cast<Index>(static_cast<ptx::Bits<Index>>(k) / kRun);
  }

  int batch_;
  Index row_;
  const Words* words_;
};

// Adds the products of two rows of expanded weights and eight values of each of eight rows.
template <class Config, int kPairs>
SCE_DEVICE void multiply_piece(const uint32_t (&pairs)[2][kPairs], int piece,
                               const Packed<8>& eight, float* sums) {
  SCE_UNROLL
  for (int i = 0; i < 4; i += 2) {
    const int j = 4 * piece + i;
    ptx::mma<Config::kBFloat16>(sums, {pairs[0][j], pairs[1][j], pairs[0][j + 1], pairs[1][j + 1]},
                                eight[i], eight[i + 1]);
  }
}

}  // namespace sce::tensor
