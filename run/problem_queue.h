// Hands loaded problems to the threads that search them.
#pragma once

#include <array>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

#include "kernelbench/problem.h"

namespace sce {

// Contractions keep the compilers busy and the rest keep the GPU busy, so it mixes the two kinds
// and otherwise keeps the order. Thread-safe.
class ProblemQueue {
 public:
  void Push(Problem problem);
  // No more will be pushed.
  void Close();
  // Closes it and drops what is waiting.
  void Abandon();

  // Blocks. Empty once it is closed and drained. Call Done with what it returns.
  std::optional<Problem> Take();
  void Done(const Problem& problem);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  // Both by whether the problem has a contraction.
  std::array<std::deque<Problem>, 2> waiting_;
  std::array<int, 2> running_{};
  bool closed_ = false;
};

}  // namespace sce
