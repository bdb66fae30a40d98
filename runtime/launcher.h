// Queues a compiled program's kernels. The judge and every export use it, so what is timed is what
// ships. Exported CUDA files hold this header, and it must stay C++17.
#pragma once

#include <pthread.h>
#include <string.h>

#include "runtime/driver.h"
#include "runtime/plain_vector.h"

namespace sce::runtime {

// A call gives a list of numbers, its bases: addresses, and whatever depends on sizes that vary. A
// kernel's argument is a constant plus up to two of them. A base of -1 stands for none.
struct Place {
  long long base;
  long long offset_bytes;
  long long second_base = -1;
};

struct KernelShape {
  unsigned blocks;
  unsigned threads;
  unsigned shared_bytes;
  unsigned cluster_blocks;
  unsigned overlaps;     // Whether it may begin before the previous kernel has ended.
  int blocks_base = -1;  // If it has one, that gives its blocks.
};

// For launches that follow each other with no step of PyTorch's between them, in the context that
// is current when it is made. Once it is built, any thread may call Run, on any stream, also while
// that stream is being captured. Calls that may overlap on the GPU need scratch of their own.
class Launcher {
 public:
  // From this many launches on, replaying a graph takes the host less time than queuing them.
  static constexpr size_t kFewestReplayed = 3;

  explicit Launcher(const cuda::LaunchApi& api) : api_(api) { api_.context_get_current(&context_); }
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;
  ~Launcher() {
    for (const Replay& replay : replays_) {
      if (replay.exec != nullptr) api_.graph_exec_destroy(replay.exec);
      if (replay.graph != nullptr) api_.graph_destroy(replay.graph);
    }
  }

  // Run queues nothing, and returns kMisalignedAddress, unless it lies at a multiple of 256 bytes.
  void RequireAligned(Place place) { aligned_.Append(place); }
  // Each call begins by zeroing these bytes.
  void Clear(Place place, Place bytes) { transfers_.Append({place, {-1, 0}, bytes}); }
  // Each call begins by copying these bytes, unless both places are the same.
  void Carry(Place from, Place to, Place bytes) { transfers_.Append({to, from, bytes}); }

  // The kernel takes each place as an argument. Fails if this card cannot launch it.
  cuda::Result Add(cuda::Function function, KernelShape shape, const Place* places, size_t count) {
    const Kernel kernel{function, shape, places_.size(), count};
    if (const cuda::Result result = Configure(kernel)) return result;
    kernels_.Append(kernel);
    const Place blocks = {shape.blocks_base, shape.blocks_base < 0 ? shape.blocks : 0};
    for (size_t i = 0; i <= count; ++i) {
      places_.Append(i < count ? places[i] : blocks);
      addresses_.Append(0);
      if (i >= arguments_.size()) arguments_.Append(nullptr);
    }
    return cuda::kSuccess;
  }

  cuda::Result Run(const cuda::Address* bases, cuda::Stream stream) {
    const Turn turn(*this);
    if (const cuda::Result result = Begin(bases, stream)) return result;
    if (Replay* replay = ReplayFor(stream)) {
      if (const cuda::Result result = Update(*replay)) return result;
      return api_.graph_launch(replay->exec, stream);
    }
    for (size_t i = 0; i < kernels_.size(); ++i) {
      if (const cuda::Result result = Queue(kernels_[i], stream, i > 0)) return result;
    }
    return cuda::kSuccess;
  }

  // Does now what would make one of the first calls on `stream` slow.
  void WarmUp(const cuda::Address* bases, cuda::Stream stream) {
    const Turn turn(*this);
    Locate(bases);
    if (ReplayFor(stream) == nullptr) ReplayFor(stream);
  }

 private:
  static constexpr size_t kMostReplays = 8;
  static constexpr unsigned kPortableClusterBlocks = 8;
  static constexpr cuda::Address kAlignment = 256;

  struct Kernel {
    cuda::Function function;
    KernelShape shape;
    size_t first_place;
    size_t places;  // Its arguments. One more follows them, which is its number of blocks.
  };
  struct Transfer {
    Place to;
    Place from;  // Its base is negative for zeros.
    Place bytes;
  };
  // One for each stream, since the launches of one graph wait for each other.
  struct Replay {
    cuda::Stream stream;
    bool was_tried;
    cuda::Graph graph;
    cuda::GraphExec exec;
    size_t first_node;     // In nodes_.
    size_t first_address;  // In replayed_.
  };

  // Holds the lock, and gives a thread that has no context the launcher's.
  class Turn {
   public:
    explicit Turn(Launcher& launcher) : mutex_(&launcher.mutex_) {
      pthread_mutex_lock(mutex_);
      cuda::Context current = nullptr;
      launcher.api_.context_get_current(&current);
      if (current != launcher.context_) launcher.api_.context_set_current(launcher.context_);
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { pthread_mutex_unlock(mutex_); }

   private:
    pthread_mutex_t* mutex_;
  };

  static cuda::Address At(Place place, const cuda::Address* bases) {
    return (place.base < 0 ? 0 : bases[place.base]) + place.offset_bytes +
           (place.second_base < 0 ? 0 : bases[place.second_base]);
  }

  // In the present call. The driver refuses the largest.
  unsigned BlocksOf(const Kernel& kernel) {
    const cuda::Address blocks = addresses_[kernel.first_place + kernel.places];
    return blocks > ~0U ? ~0U : static_cast<unsigned>(blocks);
  }

  static cuda::LaunchConfig ConfigOf(const KernelShape& shape, unsigned blocks,
                                     cuda::Stream stream) {
    return {{blocks, 1, 1}, {shape.threads, 1, 1}, shape.shared_bytes, stream, nullptr, 0};
  }

  cuda::Result Configure(const Kernel& kernel) const {
    const auto [blocks, threads, shared_bytes, cluster_blocks, overlaps, blocks_base] =
        kernel.shape;
    // The limit only rises, since any launcher may have this function in a larger shape.
    int most_bytes = 0;
    cuda::Result result =
        api_.function_get_attribute(&most_bytes, cuda::kMaxDynamicSharedBytes, kernel.function);
    if (result == cuda::kSuccess && most_bytes < static_cast<int>(shared_bytes)) {
      result = api_.function_set_attribute(kernel.function, cuda::kMaxDynamicSharedBytes,
                                           static_cast<int>(shared_bytes));
    }
    if (result == cuda::kSuccess && cluster_blocks > kPortableClusterBlocks) {
      result =
          api_.function_set_attribute(kernel.function, cuda::kNonPortableClusterSizeAllowed, 1);
    }
    if (result != cuda::kSuccess) return result;
    int resident = 0;
    if (cluster_blocks > 1) {
      const cuda::LaunchAttribute cluster{cuda::kClusterDimension,
                                          {static_cast<int>(cluster_blocks), 1, 1}};
      cuda::LaunchConfig config = ConfigOf(kernel.shape, blocks, nullptr);
      config.attributes = &cluster;
      config.attribute_count = 1;
      result = api_.resident_clusters(&resident, kernel.function, &config);
    } else {
      result =
          api_.resident_blocks(&resident, kernel.function, static_cast<int>(threads), shared_bytes);
    }
    return result == cuda::kSuccess && resident == 0 ? cuda::kLaunchOutOfResources : result;
  }

  void Locate(const cuda::Address* bases) {
    for (size_t i = 0; i < places_.size(); ++i) addresses_[i] = At(places_[i], bases);
  }

  cuda::Result Begin(const cuda::Address* bases, cuda::Stream stream) {
    for (const Place& place : aligned_) {
      if (At(place, bases) % kAlignment != 0) return cuda::kMisalignedAddress;
    }
    Locate(bases);
    for (const Transfer& transfer : transfers_) {
      const cuda::Address to = At(transfer.to, bases);
      cuda::Result result = cuda::kSuccess;
      if (transfer.from.base < 0) {
        result = api_.memset_async(to, 0, At(transfer.bytes, bases), stream);
      } else if (const cuda::Address from = At(transfer.from, bases); from != to) {
        result = api_.copy_async(to, from, At(transfer.bytes, bases), stream);
      }
      if (result != cuda::kSuccess) return result;
    }
    return cuda::kSuccess;
  }

  void** ArgumentsOf(const Kernel& kernel) {
    for (size_t i = 0; i < kernel.places; ++i) arguments_[i] = &addresses_[kernel.first_place + i];
    return arguments_.begin();
  }

  cuda::Result Queue(const Kernel& kernel, cuda::Stream stream, bool follows_kernel) {
    const cuda::LaunchAttribute overlap{cuda::kProgrammaticStreamSerialization, {1}};
    cuda::LaunchConfig config = ConfigOf(kernel.shape, BlocksOf(kernel), stream);
    config.attributes = &overlap;
    config.attribute_count = follows_kernel && kernel.shape.overlaps != 0 ? 1 : 0;
    return api_.launch(&config, kernel.function, ArgumentsOf(kernel), nullptr);
  }

  // Null where the kernels are to be queued one by one. A stream's second call makes its graph.
  Replay* ReplayFor(cuda::Stream stream) {
    int capturing = 0;
    if (kernels_.size() < kFewestReplayed ||
        api_.stream_is_capturing(stream, &capturing) != cuda::kSuccess || capturing != 0) {
      return nullptr;
    }
    for (Replay& replay : replays_) {
      if (replay.stream != stream) continue;
      if (!replay.was_tried) Capture(replay);
      return replay.exec != nullptr ? &replay : nullptr;
    }
    if (replays_.size() < kMostReplays) replays_.Append({stream, false, nullptr, nullptr, 0, 0});
    return nullptr;
  }

  // Leaves `exec` null if the driver cannot make a graph of these launches.
  void Capture(Replay& replay) {
    replay = {replay.stream, true, nullptr, nullptr, nodes_.size(), replayed_.size()};
    for (const cuda::Address address : addresses_) replayed_.Append(address);
    cuda::Stream own = nullptr;
    if (api_.stream_create(&own, cuda::kNonBlockingStream) != cuda::kSuccess) return;
    bool captured = api_.begin_capture(own, cuda::kRelaxedCapture) == cuda::kSuccess;
    for (size_t i = 0; captured && i < kernels_.size(); ++i) {
      int status = 0;
      const cuda::GraphNode* last = nullptr;
      size_t count = 0;
      captured =
          Queue(kernels_[i], own, i > 0) == cuda::kSuccess &&
          api_.capture_info(own, &status, nullptr, nullptr, &last, &count) == cuda::kSuccess &&
          count == 1;
      if (captured) nodes_.Append(*last);
    }
    captured &= api_.end_capture(own, &replay.graph) == cuda::kSuccess;
    api_.stream_destroy(own);
    if (!captured || api_.graph_instantiate(&replay.exec, replay.graph, 0) != cuda::kSuccess) {
      replay.exec = nullptr;
    }
  }

  // From call to call mostly the first and the last kernel get other tensors, so this is cheap.
  cuda::Result Update(const Replay& replay) {
    for (size_t i = 0; i < kernels_.size(); ++i) {
      const Kernel& kernel = kernels_[i];
      cuda::Address* replayed = replayed_.begin() + replay.first_address + kernel.first_place;
      const cuda::Address* wanted = addresses_.begin() + kernel.first_place;
      if (memcmp(replayed, wanted, (kernel.places + 1) * sizeof(cuda::Address)) == 0) continue;
      const KernelShape& shape = kernel.shape;
      const cuda::KernelNodeParameters parameters{kernel.function,
                                                  {BlocksOf(kernel), 1, 1},
                                                  {shape.threads, 1, 1},
                                                  shape.shared_bytes,
                                                  ArgumentsOf(kernel),
                                                  nullptr,
                                                  nullptr,
                                                  nullptr};
      const cuda::GraphNode node = nodes_[replay.first_node + i];
      if (const cuda::Result result = api_.graph_set_kernel(replay.exec, node, &parameters)) {
        return result;
      }
      for (size_t place = 0; place <= kernel.places; ++place) replayed[place] = wanted[place];
    }
    return cuda::kSuccess;
  }

  const cuda::LaunchApi api_;
  cuda::Context context_ = nullptr;
  PlainVector<Place> aligned_;
  PlainVector<Transfer> transfers_;
  PlainVector<Kernel> kernels_;
  PlainVector<Place> places_;  // Of all the kernels, one after another.

  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;  // Guards the rest.
  PlainVector<cuda::Address> addresses_;               // Of places_, in the present call.
  PlainVector<void*> arguments_;
  PlainVector<Replay> replays_;
  PlainVector<cuda::GraphNode> nodes_;
  PlainVector<cuda::Address> replayed_;  // What each graph has for addresses_.
};

}  // namespace sce::runtime
