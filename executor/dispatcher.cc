#include "executor/dispatcher.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/log.h"

namespace sce {
namespace {

constexpr int kMostLostJobs = 5;

}  // namespace

// An id, whose reply is awaited for as long as this lives. Later ids sort after earlier ones.
class Dispatcher::Ticket {
 public:
  explicit Ticket(Dispatcher& owner) : owner_(owner) {
    const std::lock_guard entry(owner_.entry_);
    const std::lock_guard lock(owner_.mutex_);
    id = fmt::format("{}-{:09}", owner_.began_ns_, ++owner_.issued_);
    owner_.awaited_.insert(id);
  }
  Ticket(const Ticket&) = delete;
  Ticket& operator=(const Ticket&) = delete;
  ~Ticket() {
    const std::lock_guard lock(owner_.mutex_);
    owner_.awaited_.erase(id);
    owner_.answered_.notify_all();
  }

  std::string id;

 private:
  Dispatcher& owner_;
};

Dispatcher::Dispatcher(Spool spool, JobPool& pool)
    : spool_(std::move(spool)),
      pool_(pool),
      began_ns_(std::chrono::system_clock::now().time_since_epoch().count()) {}

nlohmann::json Dispatcher::Ask(const SeatKey& key, const nlohmann::json& request,
                               const nlohmann::json& greeting) {
  const Ticket ticket(*this);
  for (int lost = 0; lost < kMostLostJobs; ++lost) {
    const auto [job, is_new] = Seat(key);
    nlohmann::json posted = request;
    if (is_new) posted.update(greeting);
    spool_.Post(job, ticket.id, posted);
    if (std::optional<nlohmann::json> reply = Await(ticket.id, job)) return std::move(*reply);
    LogInfo("{}: job {} did not answer, so the request is run again", key.problem, job);
  }
  throw EnvironmentError(
      fmt::format("{}: {} jobs in a row ended on one request; see the logs in {}, raise "
                  "slurm.time_limit or slurm.memory if they ran out, and add --resume",
                  key.problem, kMostLostJobs, spool_.folder().string()));
}

std::vector<nlohmann::json> Dispatcher::Release(const std::string& problem,
                                                const nlohmann::json& request) {
  std::set<std::string> jobs;
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(seats_, [&](const auto& seat) {
      if (seat.first.problem == problem) jobs.insert(seat.second);
      return seat.first.problem == problem;
    });
  }
  std::vector<nlohmann::json> replies;
  for (const std::string& job : jobs) {
    if (!pool_.IsReady(job)) continue;
    const Ticket ticket(*this);
    spool_.Post(job, ticket.id, request);
    if (auto reply = Await(ticket.id, job)) replies.push_back(std::move(*reply));
  }
  return replies;
}

void Dispatcher::Exclusively(const std::function<void()>& work) {
  const std::lock_guard entry(entry_);
  {
    std::unique_lock lock(mutex_);
    answered_.wait(lock, [&] { return awaited_.empty(); });
  }
  work();
}

std::pair<std::string, bool> Dispatcher::Seat(const SeatKey& key) {
  const std::vector<std::string> ready = pool_.Ready();
  const std::lock_guard lock(mutex_);
  std::string& seat = seats_[key];
  if (std::ranges::count(ready, seat) != 0) return {seat, false};
  seat = *std::ranges::min_element(ready, {}, [&](const std::string& job) {
    std::pair<int, int> load;  // Of this problem, and of all.
    for (const auto& [other, its_job] : seats_) {
      load.first += its_job == job && other.problem == key.problem ? 1 : 0;
      load.second += its_job == job ? 1 : 0;
    }
    return load;
  });
  LogDebug("{}: lane {} is on job {}", key.problem, key.lane + 1, seat);
  return {seat, true};
}

std::optional<nlohmann::json> Dispatcher::Await(const std::string& id, const std::string& job) {
  const auto is_awaited = [&](const std::string& any) {
    const std::lock_guard lock(mutex_);
    return awaited_.contains(any);
  };
  for (const auto began = std::chrono::steady_clock::now();; NapSince(began)) {
    const bool lost = !pool_.IsReady(job);  // Before the last look, so that no reply is missed.
    for (const SpooledReply& reply : spool_.Replies()) {
      if (reply.id == id) {
        if (auto taken = Spool::Take(reply)) return taken;
      } else if (!is_awaited(reply.id) && Spool::Take(reply)) {
        LogInfo("dropping a result of job {}, since its request was run again", reply.job);
      }
    }
    if (lost) return std::nullopt;
  }
}

}  // namespace sce
