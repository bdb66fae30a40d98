// Hands a value from one block to others without fences: each 32-bit word travels in one 64-bit
// access together with a mark that says it has been written.
#pragma once

#include "strategy/device/ptx/memory.cuh"

namespace sce::row {

// Lives in zeroed global memory. It may be posted to again, but only with the same value.
template <class T>
class Mailbox {
 public:
  SCE_DEVICE void post(const T& value) {
    const auto words = bit_cast<Words>(Padded{value});
    SCE_UNROLL
    for (int i = 0; i < kWords; ++i) ptx::store_relaxed(cells_ + i, kMark | words.word[i]);
  }

  // Returns whether the whole value has arrived. If not, `value` is meaningless.
  SCE_DEVICE bool try_read(T& value) const {
    Words words;
    uint64_t marks = kMark;
    SCE_UNROLL
    for (int i = 0; i < kWords; ++i) {
      const uint64_t cell = ptx::load_relaxed(cells_ + i);
      marks &= cell;
      words.word[i] = static_cast<uint32_t>(cell);
    }
    value = bit_cast<Padded>(words).value;
    return marks != 0;
  }

 private:
  static constexpr uint64_t kMark = uint64_t{1} << 32;
  struct alignas(max_of(alignof(T), 4u)) Padded {
    T value;
  };
  static constexpr int kWords = sizeof(Padded) / 4;
  struct Words {
    uint32_t word[kWords];
  };

  uint64_t cells_[kWords];
};

}  // namespace sce::row
