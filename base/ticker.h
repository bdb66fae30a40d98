// Calls a function again and again on a thread of its own.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/log.h"

namespace sce {

// The first call comes at once, and the destructor waits for the last. An Error that a call throws
// is logged, and the next call tries again.
class Ticker {
 public:
  Ticker(std::chrono::milliseconds interval, std::function<void()> tick)
      : thread_([interval, tick = std::move(tick)](const std::stop_token& stop) {
          std::mutex mutex;
          std::unique_lock lock(mutex);
          for (std::condition_variable_any wake; !stop.stop_requested();) {
            try {
              tick();
            } catch (const Error& error) {
              Log(LogLevel::kDebug, error.what());
            }
            wake.wait_for(lock, stop, interval, [] { return false; });
          }
        }) {}

 private:
  std::jthread thread_;
};

}  // namespace sce
