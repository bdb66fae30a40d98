// Host models of mma.cuh.
#pragma once

#include "strategy/device/ptx/memory.cuh"

namespace sce::ptx {

template <bool kBFloat16>
float operand_value(uint16_t bits) {
  return kBFloat16 ? widen(BFloat16{bits}) : widen(Half{bits});
}

// Tensor cores add products exactly enough, but round the running sum towards zero.
inline float accumulate_truncating(float sum, double products) {
  const double exact = sum + products;
  const float nearest = static_cast<float>(exact);
  const bool rounded_up = __builtin_fabs(nearest) > __builtin_fabs(exact);
  return rounded_up && !__builtin_isinf(nearest) ? bit_cast<float>(bit_cast<uint32_t>(nearest) - 1)
                                                 : nearest;
}

template <bool kTranspose>
void load_matrices(uint32_t (&fragment)[4], uint32_t address) {
  using Line = Vector<uint16_t, 8>;
  const Line* lines = emulation::warp_exchange(load_shared<Line>(address));
  const int row = lane_index() / 4;
  const int column = lane_index() % 4 * 2;
  for (int matrix = 0; matrix < 4; ++matrix) {
    const Line* own = lines + 8 * matrix;
    fragment[matrix] = kTranspose ? own[column][row] | uint32_t{own[column + 1][row]} << 16
                                  : own[row][column] | uint32_t{own[row][column + 1]} << 16;
  }
}

template <bool kBFloat16>
void mma(float* sum, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  struct Fragments {
    uint32_t a[4], b[2];
  };
  const Fragments* lanes = emulation::warp_exchange(Fragments{{a[0], a[1], a[2], a[3]}, {b0, b1}});
  for (int i = 0; i < 4; ++i) {
    const int column = lane_index() % 4 * 2 + i % 2;
    double products = 0;
    for (int k = 0; k < 16; ++k) {
      const uint32_t left = lanes[lane_index() / 4 * 4 + k % 8 / 2].a[i / 2 + k / 8 * 2];
      const uint32_t right = lanes[column * 4 + k % 8 / 2].b[k / 8];
      products += double{operand_value<kBFloat16>(left >> k % 2 * 16)} *
                  operand_value<kBFloat16>(right >> k % 2 * 16);
    }
    sum[i] = accumulate_truncating(sum[i], products);
  }
}

inline float round_to_tf32(float value) {
  const auto bits = bit_cast<uint32_t>(value);
  return (bits & 0x7f800000) == 0x7f800000 ? value : bit_cast<float>((bits + 0x1000) & ~0x1fffu);
}

inline void mma_tf32(float* sum, const float (&a)[4], float b0, float b1) {
  struct Fragments {
    float a[4], b[2];
  };
  const Fragments* lanes = emulation::warp_exchange(Fragments{{a[0], a[1], a[2], a[3]}, {b0, b1}});
  for (int i = 0; i < 4; ++i) {
    const int column = lane_index() % 4 * 2 + i % 2;
    double products = 0;
    for (int k = 0; k < 8; ++k) {
      products += double{lanes[lane_index() / 4 * 4 + k % 4].a[i / 2 + k / 4 * 2]} *
                  lanes[column * 4 + k % 4].b[k / 4];
    }
    sum[i] = accumulate_truncating(sum[i], products);
  }
}

inline float saturate(float value) { return value > 1 ? 1 : value > 0 ? value : 0; }
inline float max_magnitude(float largest, float value) {
  return largest != largest || __builtin_fabsf(value) <= largest ? largest : __builtin_fabsf(value);
}

inline void store_matrices(uint32_t address, const uint32_t (&fragment)[4]) {
  const uint32_t* addresses = emulation::warp_exchange(address);
  uint32_t places[4];
  for (int i = 0; i < 4; ++i)
    places[i] = addresses[8 * i + lane_index() / 4] + lane_index() % 4 * 4;
  for (int i = 0; i < 4; ++i) store_shared(places[i], fragment[i]);
}

}  // namespace sce::ptx
