// Takes each request to a job of a pool, and to another if that one is lost. A request has an id
// of its own, and only the first reply to it counts.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>

#include "executor/job_pool.h"

namespace sce {

// Requests with equal keys go to one job for as long as that lives, so that their times are of one
// card. The lanes of a problem get different jobs while there are enough.
struct SeatKey {
  std::string problem;
  int lane = 0;

  auto operator<=>(const SeatKey&) const = default;
};

// Thread-safe. Methods throw EnvironmentError as the pool does, or if a request keeps losing jobs.
class Dispatcher {
 public:
  // `pool` must outlive it.
  Dispatcher(Spool spool, JobPool& pool);

  // `greeting` has fields that only the first request of this key to a job carries.
  nlohmann::json Ask(const SeatKey& key, const nlohmann::json& request,
                     const nlohmann::json& greeting = nlohmann::json::object());
  // Frees the problem's seats, and gives the replies to `request` of the jobs that had one.
  std::vector<nlohmann::json> Release(const std::string& problem, const nlohmann::json& request);
  // Runs `work` while no job has a request.
  void Exclusively(const std::function<void()>& work);

 private:
  class Ticket;

  // The job, and whether the key is new to it.
  std::pair<std::string, bool> Seat(const SeatKey& key);
  // Nothing if the job is lost first.
  std::optional<nlohmann::json> Await(const std::string& id, const std::string& job);

  const Spool spool_;
  JobPool& pool_;
  const int64_t began_ns_;

  std::mutex entry_;  // Held while a request begins, and by Exclusively.
  std::mutex mutex_;
  std::condition_variable answered_;
  int64_t issued_ = 0;
  std::set<std::string> awaited_;
  std::map<SeatKey, std::string> seats_;
};

}  // namespace sce
