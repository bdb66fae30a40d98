// A warp runs as far ahead as it can before the next gets a turn, in a seeded order. That is the
// schedule on which a missing barrier does the most harm.
#include "strategy/emulator/machine.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <numeric>

namespace sce::emulator {
namespace {

// A few blocks overlap, so that a look-back meets unfinished neighbours. More start only when
// these are stuck, up to about what a large GPU holds.
constexpr int kUsualResidentBlocks = 3;
constexpr int kMostResidentBlocks = 1056;
constexpr int kMostResidentThreads = 132 * 1024;
// Rounds in which threads only read the same values again, before that counts as deadlock.
constexpr int kPatienceRounds = 2000;

// Gives a fiber a stack that something else owns.
struct BorrowedStack {
  unsigned char* bottom;
  size_t bytes;

  boost::context::stack_context allocate() const {
    boost::context::stack_context stack;
    stack.size = bytes;
    stack.sp = bottom + bytes;
    return stack;
  }
  static void deallocate(boost::context::stack_context&) {}
};

}  // namespace

Machine::Machine(const Launch& launch, emulation::Entry entry, std::vector<GlobalBuffer> buffers,
                 uint64_t seed)
    : launch_(launch), entry_(entry), buffers_(std::move(buffers)), random_(seed) {
  for (const GlobalBuffer& buffer : buffers_) pointers_.push_back(buffer.memory->data());
  for (const Extent size : launch.sizes) pointers_.push_back(std::bit_cast<void*>(size.hint()));
}

EmulationResult Machine::Run(Clock::time_point deadline) {
  deadline_ = deadline;
  int stalled_rounds = 0;
  while (started_blocks_ < launch_.blocks || !resident_.empty()) {
    const auto resident_blocks = [&] { return std::ssize(resident_) * launch_.cluster_blocks; };
    const bool room = resident_blocks() < kMostResidentBlocks &&
                      resident_blocks() * launch_.threads < kMostResidentThreads;
    const int64_t wanted =
        stalled_rounds > 0 && room ? 2 * resident_blocks() : kUsualResidentBlocks;
    while (started_blocks_ < launch_.blocks && resident_blocks() < wanted) StartCluster();

    ++round_;
    progressed_ = false;
    polled_ = false;
    bool ran = false;
    std::shuffle(resident_.begin(), resident_.end(), random_);
    for (const auto& cluster : resident_) {
      const size_t first = random_();
      for (size_t i = 0; i < cluster->blocks.size(); ++i) {
        ran |= RunBlock(
            cluster->blocks[(first % cluster->blocks.size() + i) % cluster->blocks.size()]);
      }
      if (cluster->live == 0) Retire(*cluster);
      if (result_.status != EmulationStatus::kDone) return result_;
    }
    std::erase_if(resident_, [](const auto& cluster) { return cluster->live == 0; });

    // A loop over barriers that reads no flag is at work, however long it takes.
    stalled_rounds = progressed_ ? 0 : stalled_rounds + (polled_ || !ran ? 1 : 0);
    const bool can_start = room && started_blocks_ < launch_.blocks;
    if (!can_start && (!ran || stalled_rounds > kPatienceRounds))
      return {EmulationStatus::kFault, DescribeDeadlock()};
  }
  return result_;
}

void Machine::StartCluster() {
  Cluster& cluster = *resident_.emplace_back(std::make_unique<Cluster>());
  cluster.live = launch_.cluster_blocks * launch_.threads;
  cluster.blocks = std::vector<Block>(launch_.cluster_blocks);
  for (int rank = 0; rank < launch_.cluster_blocks; ++rank, ++started_blocks_) {
    Block& block = cluster.blocks[rank];
    if (spare_memory_.empty())
      spare_memory_.push_back(std::make_unique<BlockMemory>(launch_.threads, launch_.shared_bytes));
    block.memory = std::move(spare_memory_.back());
    spare_memory_.pop_back();
    block.cluster = &cluster;
    block.live = launch_.threads;
    block.warps.resize((launch_.threads + kLanes - 1) / kLanes);
    block.threads = std::vector<Thread>(launch_.threads);
    for (int index = 0; index < launch_.threads; ++index) {
      Thread& thread = block.threads[index];
      thread.info = {index,
                     static_cast<int>(started_blocks_),
                     static_cast<int>(launch_.blocks),
                     rank,
                     launch_.cluster_blocks,
                     block.memory->shared.data()};
      thread.block = &block;
      block.warps[index / kLanes].live |= 1U << (index % kLanes);
      StartThread(thread);
    }
  }
}

void Machine::StartThread(Thread& thread) {
  // Stacks whose tops lay a power of two apart would all compete for the same cache lines.
  const size_t index = thread.info.thread;
  const BorrowedStack stack{thread.block->memory->stacks.data() + index * BlockMemory::kStackBytes,
                            BlockMemory::kStackBytes - index % 61 * 4096 / 4};
  thread.fiber =
      boost::context::fiber(std::allocator_arg, stack, [this](boost::context::fiber&& scheduler) {
        scheduler_ = std::move(scheduler);
        entry_(this, pointers_.data());
        Exit();
        return std::move(scheduler_);
      });
}

bool Machine::RunBlock(Block& block) {
  std::vector<int> order(block.warps.size());
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), random_);
  bool ran = false;
  for (const int warp : order) ran |= RunWarp(block, warp);
  return ran;
}

bool Machine::RunWarp(Block& block, int warp) {
  const int lane_flip = static_cast<int>(random_() % kLanes);
  bool ran = false;
  for (bool again = true; again && block.warps[warp].live != 0;) {
    again = false;
    for (int turn = 0; turn < kLanes; ++turn) {
      const int lane = turn ^ lane_flip;
      if (result_.status != EmulationStatus::kDone) return ran;
      if ((block.warps[warp].live >> lane & 1) == 0) continue;
      Thread& thread = block.threads[warp * kLanes + lane];
      if (thread.polled_in_round == round_) continue;
      running_ = &thread;
      current = &thread.info;
      if (thread.holds != nullptr && !thread.holds(thread.closure)) continue;
      thread.holds = nullptr;
      thread.fiber = std::move(thread.fiber).resume();
      again = ran = true;
    }
    if (Clock::now() > deadline_)
      result_ = {EmulationStatus::kFault, "the emulation ran out of time"};
  }
  return ran;
}

void Machine::Retire(Cluster& cluster) {
  for (Block& block : cluster.blocks) {
    if (!block.memory->shared.BandsIntact()) {
      result_ = {EmulationStatus::kFault,
                 fmt::format("block {} wrote outside its {} bytes of shared memory",
                             block.threads[0].info.block, launch_.shared_bytes)};
    }
    block.memory->shared.Poison();
    spare_memory_.push_back(std::move(block.memory));
  }
}

std::string Machine::DescribeDeadlock() const {
  struct Waiters {
    int count = 0;
    emulation::ThreadInfo first;
  };
  std::map<std::string, Waiters> by_cause;
  for (const auto& cluster : resident_) {
    for (const Block& block : cluster->blocks) {
      for (const Thread& thread : block.threads) {
        if (!thread.fiber) continue;
        Waiters& waiters = by_cause[thread.waits_for];
        if (waiters.count++ == 0) waiters.first = thread.info;
      }
    }
  }
  std::string text = "deadlock";
  for (const auto& [cause, waiters] : by_cause) {
    text += fmt::format("; {} threads wait for {}, among them thread {} of block {}", waiters.count,
                        cause, waiters.first.thread, waiters.first.block);
  }
  return text;
}

void Machine::Suspend() {
  // The continuation is stored only once this fiber runs again, when the member is empty.
  boost::context::fiber scheduler = std::move(scheduler_).resume();
  scheduler_ = std::move(scheduler);
}

void Machine::stop(const char* message, bool unmodelled) {
  const emulation::ThreadInfo& info = running_->info;
  result_ = unmodelled ? EmulationResult{EmulationStatus::kUnverified,
                                         fmt::format("no host model of {}", message)}
                       : EmulationResult{EmulationStatus::kFault,
                                         fmt::format("block {}, thread {}: {}", info.block,
                                                     info.thread, message)};
  // A wait's predicate runs on the scheduler's own stack, and cannot be suspended.
  if (!scheduler_) throw std::logic_error("the predicate of a wait failed: " + result_.message);
  Suspend();
}

}  // namespace sce::emulator
