// Host models of wgmma.cuh. An instruction runs only when it is waited for: the latest that it
// could, which shows an operand that is overwritten, or a sum that is read, too soon.
#pragma once

#include "strategy/device/ptx/mma_model.cuh"

namespace sce::ptx {

struct WgmmaQueue {
  static constexpr int kCapacity = 128;
  struct Instruction {
    void (*run)(const Instruction&);
    float* sum;
    uint64_t a, b;
    const uint32_t* registers;  // In place of `a`.
    int group;
  };
  Instruction pending[kCapacity];
  int issued, retired, groups;
};

// What one instruction reads of one row, found as the PTX manual's canonical layouts say.
template <bool kTransposed>
void read_wgmma_words(uint64_t descriptor, int row, uint16_t (&words)[16]) {
  const uint32_t start = (descriptor & 0x3fff) << 4;
  const uint32_t leading = (descriptor >> 16 & 0x3fff) << 4;
  const uint32_t stride = (descriptor >> 32 & 0x3fff) << 4;
  const bool swizzled = descriptor >> 62 == 1;
  if (descriptor >> 62 > 1 || (kTransposed && !swizzled)) emulation::unmodelled("a wgmma layout");
  const uint32_t window = shared_address(shared_base()) & ~0x3ffffu;
  constexpr int kRun = kTransposed ? 1 : 8;
  for (int k = 0; k < 16; k += kRun) {
    uint32_t at = start;
    if (kTransposed) {
      at += row / 64 * leading + row % 64 * 2 + k / 8 * stride + k % 8 * 128;
    } else {
      at += row / 8 * stride + (swizzled ? row % 8 * 128 + k * 2 : row % 8 * 16 + k / 8 * leading);
    }
    if (swizzled) at ^= (at >> 7 & 7) << 4;
    const auto* run = emulation::shared_pointer<uint16_t>(window + at, 2 * kRun, 2 * kRun);
    for (int i = 0; i < kRun; ++i) words[k + i] = run[i];
  }
}

template <bool kBFloat16, bool kTransposed>
void read_wgmma_row(uint64_t descriptor, int row, float (&values)[16]) {
  uint16_t words[16];
  read_wgmma_words<kTransposed>(descriptor, row, words);
  for (int k = 0; k < 16; ++k) values[k] = operand_value<kBFloat16>(words[k]);
}

template <int kN, bool kBFloat16, bool kTransposeB>
void add_wgmma_products(float* sum, const float (&rows)[2][16], uint64_t b) {
  for (int j = 0; j < kN / 4; ++j) {
    float column[16];
    read_wgmma_row<kBFloat16, kTransposeB>(b, j / 2 * 8 + lane_index() % 4 * 2 + j % 2, column);
    for (int i = 0; i < 2; ++i) {
      double products = 0;
      for (int k = 0; k < 16; ++k) products += double{rows[i][k]} * column[k];
      float& own = sum[j / 2 * 4 + 2 * i + j % 2];
      own = accumulate_truncating(own, products);
    }
  }
}

inline void issue_wgmma(WgmmaQueue::Instruction instruction) {
  if (SCE_SM != 90) emulation::fail("wgmma on a target that lacks it");
  auto& queue = emulation::thread_state<WgmmaQueue>();
  if (queue.issued - queue.retired == queue.kCapacity) emulation::unmodelled("so many wgmma");
  instruction.group = queue.groups;
  queue.pending[queue.issued++ % queue.kCapacity] = instruction;
}

template <int kN, bool kBFloat16, bool kTransposeA, bool kTransposeB, bool kAdds = true>
void wgmma(float* sum, uint64_t a, uint64_t b) {
  const auto run = [](const WgmmaQueue::Instruction& self) {
    float rows[2][16];
    for (int i = 0; i < 2; ++i) {
      read_wgmma_row<kBFloat16, kTransposeA>(
          self.a, warp_index() % 4 * 16 + lane_index() / 4 + 8 * i, rows[i]);
    }
    for (int i = 0; i < kN / 2 && !kAdds; ++i) self.sum[i] = 0;
    add_wgmma_products<kN, kBFloat16, kTransposeB>(self.sum, rows, self.b);
  };
  issue_wgmma({run, sum, a, b});
}

// The registers too are read only when the warp waits.
template <int kN, bool kBFloat16>
void wgmma_from_registers(float* sum, const uint32_t (&a)[4], uint64_t b) {
  const auto run = [](const WgmmaQueue::Instruction& self) {
    Vector<uint32_t, 4> own;
    __builtin_memcpy(&own, self.registers, sizeof own);
    const auto* quad = emulation::warp_exchange(own) + lane_index() / 4 * 4;
    float rows[2][16];
    for (int i = 0; i < 2; ++i) {
      for (int k = 0; k < 16; ++k) {
        rows[i][k] = operand_value<kBFloat16>(quad[k % 8 / 2][i + k / 8 * 2] >> k % 2 * 16);
      }
    }
    add_wgmma_products<kN, kBFloat16, true>(self.sum, rows, self.b);
  };
  issue_wgmma({run, sum, 0, b, a});
}

inline void wgmma_fence() {}
inline void wgmma_commit() { ++emulation::thread_state<WgmmaQueue>().groups; }

template <int kPendingGroups>
void wgmma_wait() {
  auto& queue = emulation::thread_state<WgmmaQueue>();
  for (; queue.retired < queue.issued; ++queue.retired) {
    const auto& oldest = queue.pending[queue.retired % queue.kCapacity];
    if (oldest.group >= queue.groups - kPendingGroups) break;
    oldest.run(oldest);
  }
}

inline void pin_register(float&) {}
inline void pin_register(int32_t&) {}
template <int kRegisters>
void grow_registers() {}
template <int kRegisters>
void shrink_registers() {}

}  // namespace sce::ptx
