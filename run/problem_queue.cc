#include "run/problem_queue.h"

#include <algorithm>
#include <utility>

#include "strategy/ir/work.h"

namespace sce {
namespace {

size_t LaneOf(const Problem& problem) {
  return problem.graph != nullptr && CountWork(*problem.graph).has_contraction ? 1 : 0;
}

}  // namespace

void ProblemQueue::Push(Problem problem) {
  const size_t lane = LaneOf(problem);
  const std::lock_guard lock(mutex_);
  // Attention takes longest to compile, and at the end of a run the GPU would wait for it alone.
  const auto place =
      problem.family == "attention"
          ? std::ranges::find_if(waiting_[lane],
                                 [](const Problem& other) { return other.family != "attention"; })
          : waiting_[lane].end();
  if (!closed_) waiting_[lane].insert(place, std::move(problem));
  changed_.notify_one();
}

void ProblemQueue::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

void ProblemQueue::Abandon() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  waiting_ = {};
  changed_.notify_all();
}

std::optional<Problem> ProblemQueue::Take() {
  std::unique_lock lock(mutex_);
  const auto drained = [this] { return waiting_[0].empty() && waiting_[1].empty(); };
  changed_.wait(lock, [&] { return closed_ || !drained(); });
  if (drained()) return std::nullopt;
  // Contractions take about twice as long, so they get twice the threads.
  size_t lane = running_[1] <= 2 * running_[0] ? 1 : 0;
  if (waiting_[lane].empty()) lane = 1 - lane;
  Problem problem = std::move(waiting_[lane].front());
  waiting_[lane].pop_front();
  ++running_[lane];
  return problem;
}

void ProblemQueue::Done(const Problem& problem) {
  const size_t lane = LaneOf(problem);
  const std::lock_guard lock(mutex_);
  --running_[lane];
}

}  // namespace sce
