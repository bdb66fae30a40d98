// The judge's passes over large tensors. NVRTC compiles them for a GPU and the host's compiler for
// the CPU. Threads never communicate: each has its own column of the results, which PyTorch then
// reduces. So both devices run the same code. kernels.py mirrors the argument structs.

using int64 = long long;
using uint64 = unsigned long long;

#ifdef __CUDACC__
#define SCE_INLINE __device__ __forceinline__
#define SCE_UNROLL _Pragma("unroll")
#define SCE_KERNEL(name, Args, body)                                           \
  extern "C" __global__ void __launch_bounds__(256, 4) name(const Args args) { \
    const int64 thread = static_cast<int64>(blockIdx.x) * 256 + threadIdx.x;   \
    if (thread < args.threads) body(args, thread);                             \
  }
#else
#define SCE_INLINE inline
#define SCE_UNROLL
#define SCE_KERNEL(name, Args, body)                                            \
  extern "C" void name(const Args args) {                                       \
    for (int64 thread = 0; thread < args.threads; ++thread) body(args, thread); \
  }
extern "C" float exp2f(float) noexcept;
extern "C" double fabs(double) noexcept;
#endif

constexpr int kLoadsInFlight = 4;

SCE_INLINE uint64 Mix(uint64 x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ull;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebull;
  return x ^ (x >> 31);
}

SCE_INLINE uint64 RandomBits(uint64 seed, int64 index) {
  return Mix(seed + static_cast<uint64>(index) * 0x9e3779b97f4a7c15ull);
}

// In (0, 1), and never at either end.
SCE_INLINE float Uniform(uint64 bits) {
  return (static_cast<float>(static_cast<int>(bits >> 41)) + 0.5f) * (1.0f / (1 << 23));
}

struct DrawArgs {
  int64 threads;
  float* values;
  int64 count;
  uint64 seed;
  int64 width;  // Of a row.
  int64 is_signed;
  // A magnitude is (base + slope * u + tail * u^5) * 2^exponent, for u uniform in (0, 1).
  float base;
  float slope;
  float tail;
  // The exponent is the sum of a row's own, within this spread, and of these two, which change
  // their sign half-way down the rows and half-way along each row.
  float row_spread;
  float upper_half;
  float left_half;
};

SCE_INLINE float DrawOne(const DrawArgs& args, int64 index) {
  const uint64 bits = RandomBits(args.seed, index);
  const float u = Uniform(bits);
  const float magnitude = args.base + u * (args.slope + args.tail * (u * u) * (u * u));
  return (bits & args.is_signed) != 0 ? -magnitude : magnitude;
}

SCE_INLINE void DrawValues(const DrawArgs& args, int64 thread) {
  if (args.row_spread == 0) {
    for (int64 i = thread; i < args.count; i += args.threads) args.values[i] = DrawOne(args, i);
    return;
  }
  const int64 half_rows = args.count / args.width / 2;
  const int64 row_step = args.threads / args.width;
  const int64 column_step = args.threads % args.width;
  int64 row = thread / args.width;
  int64 column = thread % args.width;
  for (int64 i = thread; i < args.count; i += args.threads) {
    const float exponent = args.row_spread * (2 * Uniform(RandomBits(~args.seed, row)) - 1) +
                           (row < half_rows ? args.upper_half : -args.upper_half) +
                           (2 * column < args.width ? args.left_half : -args.left_half);
    args.values[i] = DrawOne(args, i) * exp2f(exponent);
    row += row_step;
    column += column_step;
    if (column >= args.width) {
      column -= args.width;
      ++row;
    }
  }
}
SCE_KERNEL(Draw, DrawArgs, DrawValues)

struct alignas(16) Words {
  uint64 low;
  uint64 high;
};

struct ChecksumArgs {
  int64 threads;
  const Words* words;
  int64 count;
  uint64 key;
  uint64* sums;
};

// Each step is one-to-one in the word and in the state, so a change of one word always shows.
SCE_INLINE void SumWords(const ChecksumArgs& args, int64 thread) {
  uint64 state = RandomBits(args.key, thread);
  for (int64 first = thread; first < args.count; first += kLoadsInFlight * args.threads) {
    Words loaded[kLoadsInFlight];
    SCE_UNROLL for (int k = 0; k < kLoadsInFlight; ++k) {
      const int64 i = first + k * args.threads;
      loaded[k] = i < args.count ? args.words[i] : Words{0, 0};
    }
    SCE_UNROLL for (int k = 0; k < kLoadsInFlight; ++k) {
      state = Mix(Mix(state ^ loaded[k].low) ^ loaded[k].high);
    }
  }
  args.sums[thread] = state;
}
SCE_KERNEL(Checksum, ChecksumArgs, SumWords)

// The rows of CompareArgs::totals.
enum Total {
  kCounted,
  kSquaredError,
  kSquaredReference,
  kNonFinite,
  kOutliers,
  kWorstExcess,  // error - slope * |reference|; kLargest for a NaN or infinity out of place.
  kWorstIndex,
  kWorstExpected,
  kWorstGot,
};

struct CompareArgs {
  int64 threads;
  const void* got;
  const void* reference;
  const void* own;  // PyTorch's result in the type of `got`, or null.
  int64 got_is_double;
  int64 reference_is_double;
  int64 count;
  // Element i is number start + i / run * stride + i % run of the whole output.
  int64 start;
  int64 run;
  int64 stride;
  // An outlier is off by more than slope * |reference| + allowance.
  double slope;
  double allowance;
  double overflow;  // From this size on, rounding may give infinity.
  double* totals;   // One column for each thread, carried from call to call.
};

constexpr double kLargest = 1.7976931348623157e308;

SCE_INLINE bool IsFinite(double x) { return fabs(x) <= kLargest; }
SCE_INLINE bool SameSpecial(double a, double b) { return a == b || (a != a && b != b); }

// Whether an element of which some value is not finite counts against the candidate.
SCE_INLINE bool SpecialIsWrong(double got, double reference, double own, double overflow) {
  if (!IsFinite(reference)) return SameSpecial(own, reference) && !SameSpecial(got, reference);
  if (!IsFinite(own)) return false;
  return !(fabs(reference) >= overflow && got * reference > 0);
}

template <typename Got, typename Reference, bool kHasOwn>
SCE_INLINE void CompareAs(const CompareArgs& args, int64 thread) {
  const Got* gots = static_cast<const Got*>(args.got);
  const Got* owns = static_cast<const Got*>(args.own);
  const Reference* references = static_cast<const Reference*>(args.reference);
  double* totals = args.totals + thread;
  int counted = 0, non_finite = 0, outliers = 0;
  double squared_error = 0, squared_reference = 0;
  double worst_excess = totals[kWorstExcess * args.threads];
  int64 worst = -1;
  for (int64 first = thread; first < args.count; first += kLoadsInFlight * args.threads) {
    Got got[kLoadsInFlight], own[kLoadsInFlight];
    Reference reference[kLoadsInFlight];
    SCE_UNROLL for (int k = 0; k < kLoadsInFlight; ++k) {
      const int64 i = first + k * args.threads < args.count ? first + k * args.threads : first;
      got[k] = gots[i];
      reference[k] = references[i];
      own[k] = kHasOwn ? owns[i] : 0;
    }
    SCE_UNROLL for (int k = 0; k < kLoadsInFlight; ++k) {
      const int64 i = first + k * args.threads;
      if (i >= args.count) continue;
      const double expected = reference[k];
      const double error = fabs(got[k] - expected);
      double excess = error - args.slope * fabs(expected);
      if (IsFinite(error) && IsFinite(own[k])) {
        ++counted;
        squared_error += error * error;
        squared_reference += expected * expected;
        outliers += excess > args.allowance;
      } else if (SpecialIsWrong(got[k], expected, kHasOwn ? own[k] : expected, args.overflow)) {
        ++non_finite;
        excess = kLargest;
      } else {
        continue;
      }
      if (excess > worst_excess && error != 0) {
        worst_excess = excess;
        worst = i;
      }
    }
  }
  totals[kCounted * args.threads] += counted;
  totals[kSquaredError * args.threads] += squared_error;
  totals[kSquaredReference * args.threads] += squared_reference;
  if (non_finite != 0) totals[kNonFinite * args.threads] += non_finite;
  if (outliers != 0) totals[kOutliers * args.threads] += outliers;
  if (worst < 0) return;
  totals[kWorstExcess * args.threads] = worst_excess;
  totals[kWorstIndex * args.threads] =
      static_cast<double>(args.start + worst / args.run * args.stride + worst % args.run);
  totals[kWorstExpected * args.threads] = references[worst];
  totals[kWorstGot * args.threads] = gots[worst];
}

template <typename Got, typename Reference>
SCE_INLINE void CompareTyped(const CompareArgs& args, int64 thread) {
  if (args.own != nullptr) return CompareAs<Got, Reference, true>(args, thread);
  CompareAs<Got, Reference, false>(args, thread);
}

SCE_INLINE void CompareValues(const CompareArgs& args, int64 thread) {
  if (args.got_is_double) return CompareTyped<double, double>(args, thread);
  if (args.reference_is_double) return CompareTyped<float, double>(args, thread);
  CompareTyped<float, float>(args, thread);
}
SCE_KERNEL(Compare, CompareArgs, CompareValues)

#ifdef __CUDACC__
// Runs before every timed call, of the candidate and of the baselines alike. The wait lets the host
// queue the whole call behind it. Reading, unlike writing, leaves no dirty lines in L2 for the call
// to pay for. judge/runner/gpu_backend.cc launches it too.
struct SettleArgs {
  int64 threads;
  Words* words;
  int64 count;
  int64 wait_cycles;
};

SCE_INLINE void WaitAndFlush(const SettleArgs& args, int64 thread) {
  if (thread == 0) {
    const int64 start = clock64();
    while (clock64() - start < args.wait_cycles) {
    }
  }
  uint64 sum = 0;
  for (int64 i = thread; i < args.count; i += args.threads) {
    sum += args.words[i].low ^ args.words[i].high;
  }
  if (sum == 0x9e3779b97f4a7c15ull) args.words[0].low = sum;  // Keeps the loads alive.
}
SCE_KERNEL(Settle, SettleArgs, WaitAndFlush)

// Notes when the previous kernel has ended. Unlike an event, it lets the next one be launched
// meanwhile, as it would be without this.
extern "C" __global__ void Stamp(uint64* time_ns) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents; griddepcontrol.wait;" ::: "memory");
#endif
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(*time_ns)::"memory");
}
#endif
