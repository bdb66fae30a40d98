// A warpgroup's share of a product of matrices in shared memory, on wgmma or on mma.sync.
#pragma once

#include "strategy/device/ptx/barrier.cuh"
#include "strategy/device/ptx/memory.cuh"
#include "strategy/device/ptx/mma.cuh"
#include "strategy/device/ptx/warp.cuh"
#include "strategy/device/ptx/wgmma.cuh"
#include "strategy/kernels/matmul/byte_products.cuh"

namespace sce::tensor {

constexpr int kPanelSide = 64;
constexpr int kPanelBytes = kPanelSide * kPanelSide * 2;

enum class Layout {
  // Planes of 16-byte units, each 8 steps of k for one row, rows adjacent. Any row can be the
  // first.
  kPlanes,
  // Panels of 64 lines of 128 bytes, swizzled. A line runs along k, or across the rows.
  kPanelsAlongK,
  kPanelsAcrossK,
};

// Spreads the same column of 8 neighbouring lines over all banks.
SCE_DEVICE uint32_t swizzle(uint32_t offset) { return offset ^ ((offset >> 3) & 0x70); }

// Sixteen steps of k of an operand. `word` is the low half of a wgmma descriptor: the address, and
// above it the leading stride, both in 16-byte units.
template <Layout kLayout>
struct Operand {
  static constexpr bool kTransposed = kLayout == Layout::kPanelsAcrossK;

  // `bytes` lie between the two halves of k in planes, and between panels that run across k. Only
  // wgmma takes such panels at another distance than their size.
  static SCE_DEVICE Operand from(uint32_t address, uint32_t bytes = kTransposed ? kPanelBytes : 0) {
    const uint32_t stride = kLayout == Layout::kPanelsAlongK ? 16 : bytes;
    // In a cluster the address's high bits name the block.
    return {(address & 0x3ffff) >> 4 | stride >> 4 << 16};
  }
  SCE_DEVICE Operand plus(uint32_t bytes) const { return {word + (bytes >> 4)}; }
  // Within a panel, the next sixteen steps of k.
  SCE_DEVICE Operand step(int step) const { return plus(step * (kTransposed ? 16 * 128 : 32)); }

  SCE_DEVICE uint64_t descriptor() const {
    constexpr uint64_t kSwizzle128 = uint64_t{1} << 62;
    constexpr uint64_t kHigh = kLayout == Layout::kPlanes ? uint64_t{128 / 16} << 32
                                                          : uint64_t{1024 / 16} << 32 | kSwizzle128;
    return kHigh | word;
  }

  // Where ldmatrix finds a line of the 8x8 matrix at rows 8 * octet and that half of k.
  SCE_DEVICE uint32_t line_offset(int octet, int half, int line) const {
    const uint32_t base = (word & 0xffff) << 4;
    if constexpr (kLayout == Layout::kPlanes) {
      return base + half * (word >> 16 << 4) + octet * 128 + line * 16;
    } else if constexpr (kTransposed) {
      return swizzle(base + half * 1024 + line * 128 + octet % 8 * 16) + octet / 8 * kPanelBytes;
    } else {
      return swizzle(base + line * 128 + half * 16) + octet * 1024;
    }
  }

  uint32_t word;
};

// kBlocks blocks of 64 rows by kN columns. Warp w of the four holds rows 16w to 16w + 15 of each:
// sums[block][4j + 2i + c] is row lane / 4 + 8i and column 8j + 2 (lane % 4) + c.
template <class Config, int kBlocks, int kN, ByteType kBytesOfA = kNotBytes,
          ByteType kBytesOfB = kNotBytes>
struct Accumulator {
  using Sum = Conditional<kBytesOfA == kInt8, int32_t, float>;
  static constexpr bool kWgmma = Config::kWgmma;
  static constexpr bool kBFloat16 = Config::kBFloat16;
  // Whether multiply() heeds `adds`.
  static constexpr bool kCanRestart = kWgmma && kBytesOfA != kNotBytes;
  // One instruction must fit the registers that a thread starts with, however many it gains later.
  // Those that grow to 168 start with 128.
  static constexpr int kInstructionN = kN == 256 && Config::kConsumerRegisters == 168 ? 128 : kN;

  SCE_DEVICE void clear() {
    SCE_UNROLL
    for (int i = 0; i < kBlocks * kN / 2; ++i) at(i) = 0;
    pin();
  }

  // A batch is begin(), some calls of multiply(), and commit(). Its operands are in use until a
  // later commit() or finish() returns.
  SCE_DEVICE void begin() {
    if constexpr (kWgmma) ptx::wgmma_fence();
  }

  template <Layout kA, Layout kB>
  SCE_DEVICE void multiply(int block, Operand<kA> a, Operand<kB> b, bool adds = true) {
    if constexpr (kWgmma) {
      SCE_UNROLL
      for (int n = 0; n < kN; n += kInstructionN) {
        const uint64_t columns = b.plus(n * (kB == Layout::kPlanes ? 16 : 128)).descriptor();
        if constexpr (kBytesOfA == kNotBytes) {
          ptx::wgmma<kInstructionN, kBFloat16, Operand<kA>::kTransposed, Operand<kB>::kTransposed>(
              &sums[block][n / 2], a.descriptor(), columns);
        } else {
          wgmma_of_bytes<kInstructionN, kBytesOfA, kBytesOfB>(&sums[block][n / 2], a.descriptor(),
                                                              columns, adds);
        }
      }
    } else {
      const uint32_t window = ptx::shared_address(shared_memory()) & ~0x3ffffu;
      const int warp = warp_index() % 4;
      const int matrix = lane_index() / 8;
      const int line = lane_index() % 8;
      uint32_t rows[4];
      ptx::load_matrices<Operand<kA>::kTransposed>(
          rows, window + a.line_offset(2 * warp + matrix % 2, matrix / 2, line));
      SCE_UNROLL
      for (int octet = 0; octet < kN / 8; octet += 2) {
        uint32_t columns[4];
        ptx::load_matrices<Operand<kB>::kTransposed>(
            columns, window + b.line_offset(octet + matrix / 2, matrix % 2, line));
        mma(&sums[block][4 * octet], rows, columns[0], columns[1]);
        mma(&sums[block][4 * octet + 4], rows, columns[2], columns[3]);
      }
    }
  }

  SCE_DEVICE void commit() {
    if constexpr (kWgmma) {
      ptx::wgmma_commit();
      ptx::wgmma_wait<1>();
    } else if constexpr (Config::kBulkCopy) {
      // ldmatrix reads through the generic proxy, and the copy that refills the slot writes through
      // the async proxy. The barrier that releases the slot orders accesses only within one proxy.
      ptx::fence_async_proxy();
    }
  }

  // After this the sums may be read.
  SCE_DEVICE void finish() {
    if constexpr (kWgmma) ptx::wgmma_wait<0>();
    pin();
  }

  // Multiplies this thread's two rows of a block by their factors.
  SCE_DEVICE void scale_rows(int block, const float (&factors)[2]) {
    SCE_UNROLL
    for (int i = 0; i < kN / 2; ++i) sums[block][i] *= factors[i / 2 % 2];
    pin();
  }

  SCE_DEVICE Sum& at(int i) { return sums[i / (kN / 2)][i % (kN / 2)]; }

  Sum sums[kBlocks][kN / 2];

 private:
  static SCE_DEVICE void mma(Sum* sum, const uint32_t (&rows)[4], uint32_t first, uint32_t second) {
    if constexpr (kBytesOfA == kNotBytes) {
      ptx::mma<kBFloat16>(sum, rows, first, second);
    } else {
      mma_of_bytes<kBytesOfA, kBytesOfB>(sum, rows, first, second);
    }
  }

  SCE_DEVICE void pin() {
    if constexpr (kWgmma) {
      SCE_UNROLL
      for (int i = 0; i < kBlocks * kN / 2; ++i) ptx::pin_register(at(i));
    }
  }
};

// Turns 16 rows by 32 columns of a warp's sums so that lanes can write along a row. The padding
// keeps the four rows of a half-warp in different banks.
struct alignas(16) TurningTile {
  static constexpr int kRows = 16;
  static constexpr int kColumns = 32;

  // `sums` points at the first of the 16 registers that hold those columns. If lanes will read
  // eights, odd rows swap the halves of each, or two rows' reads would meet in the same banks.
  template <bool kForEights = false, class Sum>
  SCE_DEVICE void fill(const Sum* sums) {
    const int lane = lane_index();
    ptx::sync_warp();
    SCE_UNROLL
    for (int i = 0; i < 8; ++i) {
      Sum* pair =
          at<Sum>(lane / 4 + i % 2 * 8, i / 2 * 8 + (lane % 4 * 2 ^ (kForEights ? lane & 4 : 0)));
      ptx::store_shared(ptx::as_vector<2>(pair), {sums[2 * i], sums[2 * i + 1]});
    }
    ptx::sync_warp();
  }

  template <class Sum, int kCount>
  SCE_DEVICE void read(int row, int column, Sum (&sums)[kCount]) {
    constexpr int kAtOnce = kCount < 4 ? kCount : 4;
    SCE_UNROLL
    for (int first = 0; first < kCount; first += kAtOnce) {
      const Sum* from = at<Sum>(row, column + (kCount > 4 ? first ^ row % 2 * 4 : 0));
      const auto part = ptx::load_shared(ptx::as_vector<kAtOnce>(from));
      SCE_UNROLL
      for (int i = 0; i < kAtOnce; ++i) sums[first + i] = part[i];
    }
  }

  template <class Sum>
  SCE_DEVICE Sum* at(int row, int column) {
    return reinterpret_cast<Sum*>(&values[row][column]);
  }

  float values[kRows][kColumns + 8];
};

}  // namespace sce::tensor
