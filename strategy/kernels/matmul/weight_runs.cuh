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
  using Words = Vector<uint32_t, Config::kStoredInRun / kPerWord>;

 public:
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

  SCE_DEVICE Run load(const Args& args, Index k) const {
    const Index number = static_cast<Index>(static_cast<ptx::Bits<Index>>(k) / kRun);
    Run run = {ptx::load_ahead(words_ + number)};
    if constexpr (kQuantized) {
      Config::scales_b(args, batch_, row_, number, run.scales.zero, run.scales.scale,
                       run.scales.shift);
    }
    return run;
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
  int batch_;
  Index row_;
  const Words* words_;
};

}  // namespace sce::tensor
