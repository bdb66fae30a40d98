// Matrix instructions on 8-bit and TF32 operands. Byte for byte they read what the 16-bit ones
// read, with 32 or 8 steps of k in the place of 16.
#pragma once

#include "strategy/device/ptx/mma.cuh"
#include "strategy/device/ptx/wgmma.cuh"
#include "strategy/kernels/matmul/parameters.cuh"

namespace sce::tensor {

#ifdef SCE_EMULATE

template <ByteType kType>
double byte_value(const uint8_t* bytes) {
  if (kType == kTf32) {
    uint32_t word;
    __builtin_memcpy(&word, bytes, sizeof word);
    return bit_cast<float>(word & ~0x1fffu);
  }
  const uint8_t bits = *bytes;
  if (kType == kInt8) return static_cast<int8_t>(bits);
  return kType == kE4M3 ? widen(Float8E4M3{bits}) : widen(Float8E5M2{bits});
}

template <ByteType kA, ByteType kB, class Sum>
void add_byte_products(Sum& sum, const uint8_t (&row)[32], const uint8_t (&column)[32]) {
  double products = 0;
  for (int k = 0; k < 32; k += kA == kTf32 ? 4 : 1)
    products += byte_value<kA>(row + k) * byte_value<kB>(column + k);
  if constexpr (kA == kTf32) {
    sum = ptx::accumulate_truncating(sum, products);
  } else if constexpr (kA == kInt8) {
    sum += static_cast<int32_t>(products);
  } else {
    // A running sum of FP8 products keeps about 14 bits.
    sum = bit_cast<float>(bit_cast<uint32_t>(ptx::accumulate_truncating(sum, products)) & ~0x3ffu);
  }
}

template <ByteType kA, ByteType kB, class Sum>
void mma_of_bytes(Sum* sum, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  if (SCE_SM < (kA == kInt8 ? 80 : 89)) emulation::fail("8-bit mma on a target that lacks it");
  struct Fragments {
    uint32_t a[4], b[2];
  };
  const Fragments* lanes = emulation::warp_exchange(Fragments{{a[0], a[1], a[2], a[3]}, {b0, b1}});
  for (int i = 0; i < 4; ++i) {
    uint8_t row[32], column[32];
    for (int k = 0; k < 32; ++k) {
      const int quad = k % 16 / 4;
      row[k] = lanes[lane_index() / 4 * 4 + quad].a[i / 2 + k / 16 * 2] >> k % 4 * 8;
      column[k] = lanes[(lane_index() % 4 * 2 + i % 2) * 4 + quad].b[k / 16] >> k % 4 * 8;
    }
    add_byte_products<kA, kB>(sum[i], row, column);
  }
}

template <int kN, ByteType kA, ByteType kB, class Sum>
void wgmma_of_bytes(Sum* sum, uint64_t a, uint64_t b, bool adds) {
  const auto clear = [](const ptx::WgmmaQueue::Instruction& self) {
    __builtin_memset(self.sum, 0, kN / 2 * sizeof(Sum));
  };
  if (!adds) ptx::issue_wgmma({clear, reinterpret_cast<float*>(sum), a, b});
  const auto run = [](const ptx::WgmmaQueue::Instruction& self) {
    const auto read = [](uint64_t descriptor, int line, uint8_t(&bytes)[32]) {
      uint16_t words[16];
      ptx::read_wgmma_words<false>(descriptor, line, words);
      __builtin_memcpy(bytes, words, sizeof bytes);
    };
    uint8_t rows[2][32], column[32];
    for (int i = 0; i < 2; ++i)
      read(self.a, warp_index() % 4 * 16 + lane_index() / 4 + 8 * i, rows[i]);
    for (int j = 0; j < kN / 4; ++j) {
      read(self.b, j / 2 * 8 + lane_index() % 4 * 2 + j % 2, column);
      for (int i = 0; i < 2; ++i) {
        Sum& own = reinterpret_cast<Sum*>(self.sum)[j / 2 * 4 + 2 * i + j % 2];
        add_byte_products<kA, kB>(own, rows[i], column);
      }
    }
  };
  ptx::issue_wgmma({run, reinterpret_cast<float*>(sum), a, b});
}

#else

#define SCE_FOR_FLOAT8(INSTRUCTION, n)                                                          \
  if constexpr (kA == kE4M3 && kB == kE4M3) INSTRUCTION(n, "f32", "e4m3.e4m3", "+f", ", 1, 1"); \
  if constexpr (kA == kE4M3 && kB == kE5M2) INSTRUCTION(n, "f32", "e4m3.e5m2", "+f", ", 1, 1"); \
  if constexpr (kA == kE5M2 && kB == kE4M3) INSTRUCTION(n, "f32", "e5m2.e4m3", "+f", ", 1, 1"); \
  if constexpr (kA == kE5M2 && kB == kE5M2) INSTRUCTION(n, "f32", "e5m2.e5m2", "+f", ", 1, 1")
#define SCE_FOR_BYTES(INSTRUCTION, n) \
  SCE_FOR_FLOAT8(INSTRUCTION, n);     \
  if constexpr (kA == kInt8) INSTRUCTION(n, "s32", "s8.s8", "+r", "")

// sum[0..3] += a (16x32) times b (32x8). FP8 needs sm_89.
template <ByteType kA, ByteType kB, class Sum>
SCE_DEVICE void mma_of_bytes(Sum* sum, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#define SCE_MMA_BYTES(n, total, types, as, signs)                         \
  asm("mma.sync.aligned.m16n" #n "k32.row.col." total "." types "." total \
      " "                                                                 \
      "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"             \
      : SCE_BIND_4(as, 0)                                                 \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  SCE_FOR_BYTES(SCE_MMA_BYTES, 8);
}

// Starts sum[0..kN/2) += a (64 by 32 bytes) times b (kN by 32 bytes). Both lie along k. Unless it
// `adds`, the product replaces the sums.
template <int kN, ByteType kA, ByteType kB, class Sum>
SCE_DEVICE void wgmma_of_bytes(Sum* sum, uint64_t a, uint64_t b, bool adds) {
#define SCE_AFTER_SUMS_64 "%34"
#define SCE_AFTER_SUMS_128 "%66"
#define SCE_AFTER_SUMS_192 "%98"
#define SCE_AFTER_SUMS_256 "%130"
#define SCE_WGMMA_OF_DEPTH(k, n, total, types, as, signs)                                          \
  asm volatile("{ .reg .pred adds; setp.ne.b32 adds, " SCE_AFTER_SUMS_##n                          \
               ", 0; "                                                                             \
               "wgmma.mma_async.sync.aligned.m64n" #n "k" #k "." total "." types " {" SCE_SUMS_##n \
               "}, %0, %1, adds" signs "; }"                                                       \
               : "+l"(a), "+l"(b), SCE_BIND_##n(as)                                                \
               : "r"(int{adds}))
#define SCE_WGMMA_BYTES(...) SCE_WGMMA_OF_DEPTH(32, __VA_ARGS__)
#define SCE_WGMMA_OF_WIDTH(n)        \
  SCE_FOR_BYTES(SCE_WGMMA_BYTES, n); \
  if constexpr (kA == kTf32) SCE_WGMMA_OF_DEPTH(8, n, "f32", "tf32.tf32", "+f", ", 1, 1")
  // clang-format off
  if constexpr (kN == 64) { SCE_WGMMA_OF_WIDTH(64); }
  if constexpr (kN == 128) { SCE_WGMMA_OF_WIDTH(128); }
  if constexpr (kN == 192) { SCE_WGMMA_OF_WIDTH(192); }
  if constexpr (kN == 256) { SCE_WGMMA_OF_WIDTH(256); }
  // clang-format on
}

#endif

}  // namespace sce::tensor
