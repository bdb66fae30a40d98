// As a history holds it: with its skeleton's header under strategy/device, flags as numbers, and
// none of the parameters that have a default.
#include "strategy/device/math.cuh"
#include "strategy/device/ptx/memory.cuh"
#include "strategy/device/tensor/matmul_panels.cuh"

namespace sce::generated {

struct Config {
  using Index = int;
  static constexpr int kBatch = 8;
  static constexpr int kM = 600;
  static constexpr int kN = 64;
  static constexpr int kK = 600;
  static constexpr int kAAlongK = 0;
  static constexpr int kBAlongK = 0;
  static constexpr int kAWidth = 4;
  static constexpr int kBWidth = 4;
  static constexpr int kABatches = 1;
  static constexpr int kBBatches = 8;
  static constexpr int kPackA = 0;
  static constexpr int kPackB = 1;
  static constexpr int kBFloat16 = 0;
  static constexpr int kTerms = 1;
  static constexpr int kCheckRange = 1;
  static constexpr int kAPanels = 0;
  static constexpr int kPanels = 80;
  static constexpr int kOnlyIfOutOfRange = 0;
  static constexpr int kGridBlocks = 80;

  struct Args {
    const float* __restrict__ buffer0;
    int16_t* packed_b;
    int* out_of_range;
  };

  static SCE_DEVICE void read_a(const Args& args, Index c0, Index c1, Index c2,
                                float (&result0)[4]) {
    SCE_UNROLL
    for (int lane = 0; lane < 4; ++lane) {
      result0[lane] = 0.0f;
    }
  }

  static SCE_DEVICE void read_b(const Args& args, Index c0, Index c1, Index c2,
                                float (&result0)[4]) {
    const int t0 = c0 * 38400 + c2 * 64 + c1;
    const Vector<float, 4> buffer0_1 = ptx::load_global(ptx::as_vector<4>(args.buffer0 + t0));
    SCE_UNROLL
    for (int lane = 0; lane < 4; ++lane) {
      result0[lane] = buffer0_1[lane];
    }
  }
};

SCE_KERNEL(64, 8)
sce_pack_operands(const float* __restrict__ buffer0, int* buffer1, int16_t* buffer2) {
  const int thread = thread_index();
  SCE_ASSUME(thread < 64);
  sce::pack_operands<Config>(Config::Args{buffer0, buffer2, buffer1});
}

}  // namespace sce::generated
