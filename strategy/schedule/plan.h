// A plan is a strategy with every decision made: the emitter only spells it out.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "strategy/ir/program.h"
#include "strategy/schedule/technique.h"

namespace sce {

// A generated function through which a skeleton reads, computes or writes `width` neighbours:
//
//   static void name(const Args& args, Index c0, Index c1, ...,   // One for each of `extents`.
//                    const T (&input0)[width], ...,               // One for each of `inputs`.
//                    T (&result0)[width], ...);                   // One for each of `results`.
//
// Lane i has coordinate `vector_var` raised by i. The caller promises that every lane is in range
// and that the coordinate is a multiple of `width`. Accesses that are then provably contiguous
// (forwards or backwards) and aligned become the widest vector accesses that fit; those that do
// not move are made once; the rest are scalar.
struct Functor {
  std::string name;
  Shape extents;
  int vector_var = 0;
  int width = 1;
  std::vector<DType> inputs;
  std::vector<Expr> results;
  std::vector<Store> stores;
  // Replaces the promise about the coordinate: the caller aligns this offset to `width` instead,
  // as by peeling the start of a row.
  Expr aligned_offset;
  bool streaming = false;  // Marks its accesses as touched once, to be evicted first.
};

// `static constexpr int name`, or long long where the value needs it. One that varies is an
// enumeration (extent.cuh). AddParameters makes them.
struct Constant {
  std::string name;
  Extent value;
  bool is_flag = false;  // A bool.
};

// `static constexpr int name(int i)`: folds where i is known, else reads constant memory.
struct Table {
  std::string name;
  std::vector<int32_t> values;
};

// `using name = type`, where `type` is a type of the skeleton's headers.
struct TypeAlias {
  std::string name;
  std::string type;
};

// Gives the skeleton a buffer as `args.name`, beside those that its functors touch.
struct BufferBinding {
  std::string name;
  int buffer;
};

// The scheduler's own count of one launch's work, which the cost model starts from.
struct WorkEstimate {
  double dram_bytes = 0;
  double l2_bytes = 0;    // Everything that the multiprocessors load and store, re-reads included.
  double scalar_ops = 0;  // Instructions, summed over threads.
  double tensor_flops = 0;  // Padding included.
  double bytes_in_flight_per_thread = 0;
};

// CUDA that a language model wrote, and the buffers that one of its launches takes.
struct WrittenLaunch {
  std::string source;
  std::vector<std::string> entries;  // All of the source's.
  std::vector<int> buffers;
};

// One launch. Its source is a struct `Config` that holds `Args`, `Index` and the members below, and
// an entry point that calls sce::<skeleton><Config>(args). Grids and blocks have one dimension.
struct KernelPlan {
  std::string header;    // Relative to strategy/kernels.
  std::string skeleton;  // A function template in it.
  std::vector<Constant> constants;
  std::vector<Table> tables;
  std::vector<TypeAlias> types;
  std::vector<Functor> functors;
  std::vector<BufferBinding> bindings;
  Extent blocks = 1;
  int threads = 256;
  int min_blocks_per_sm = 1;
  int cluster_blocks = 1;
  int64_t shared_bytes = 0;  // All shared memory is dynamic.
  bool awaits_previous =
      false;  // Its launch may overlap the previous kernel, and the next one's it.
  // It reads only the caller's inputs, so it works beside the previous kernel, and waits at its
  // end. A scheduler sets this where that pays, and Resolve() keeps it where it is safe.
  bool runs_ahead = false;
  // It returns at once unless this buffer's first value is set. For a skeleton that has no
  // kOnlyIfOutOfRange, and was not made to stand by.
  std::optional<int> only_if;
  WorkEstimate work;
  bool prepares = false;  // It works on frozen weights alone, and runs once, before any call.
  std::optional<WrittenLaunch>
      written;  // With it, `skeleton` is the entry point, and there is no Config.

  // Whether it returns at once unless an operand has left float16's range.
  bool StandsBy() const {
    return only_if || std::ranges::any_of(constants, [](const Constant& each) {
             return each.name == "kOnlyIfOutOfRange" && each.value != 0;
           });
  }
};

struct RegionPlan {
  Genes realised;                    // What the kernels really do. Resolving it gives this plan.
  std::vector<std::string> repairs;  // How and why that differs from what was asked.
  std::vector<KernelPlan> kernels;
  // Numbered on from the buffers that the scheduler was given.
  std::vector<Buffer> new_buffers;

  bool IsWritten() const { return !kernels.empty() && kernels[0].written; }
};

enum class RefusalReason : uint8_t { kSharedMemory, kRegisters, kLaunchLimit, kUnsupported };

struct Refusal {
  RefusalReason reason;
  std::string detail;
  size_t region = 0;  // Of a whole program, the first that is refused.
};

}  // namespace sce
