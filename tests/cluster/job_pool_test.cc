#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <latch>

#include "base/error.h"
#include "rag/history.h"
#include "tests/cluster/thread_launcher.h"

namespace sce::test {
namespace {

using nlohmann::json;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

const json kPing = {{"op", "ping"}};

TEST(JobPool, LanesGetJobsOfTheirOwnWhichWorkAtOnce) {
  std::latch all_at_work(3);
  ThreadJobPool team(3, true, [&](int job, const json& request) {
    if (request["op"] == "meet") all_at_work.arrive_and_wait();
    return json{{"job", job}, {"greeted", request.contains("hello")}};
  });
  std::vector<std::future<json>> replies;
  for (int lane = 0; lane < 3; ++lane) {
    replies.push_back(std::async(std::launch::async, [&, lane] {
      return team.dispatcher.Ask({"p", lane}, {{"op", "meet"}}, {{"hello", 1}});
    }));
  }
  for (int lane = 0; lane < 3; ++lane) {
    const json first = replies[lane].get();
    const json again = team.dispatcher.Ask({"p", lane}, kPing, {{"hello", 1}});
    EXPECT_EQ(first["job"], again["job"]);
    EXPECT_TRUE(first["greeted"] && !again["greeted"]);
  }
  EXPECT_EQ(team.dispatcher.Release("p", kPing).size(), 3);
}

TEST(JobPool, WorkersThatShareAGpuNeverMeasureAtOnce) {
  std::atomic<int> measuring = 0;
  const auto measure = [&] {
    const int at_once = ++measuring;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    --measuring;
    return at_once;
  };
  ThreadJobPool team(1, true, [&](int, const json&) { return json{{"at_once", measure()}}; });
  std::vector<std::jthread> workers;
  for (int lane = 0; lane < 4; ++lane) {
    workers.emplace_back([&, lane] {
      for (int i = 0; i < 5; ++i) {
        EXPECT_EQ(team.dispatcher.Ask({"p", lane}, kPing)["at_once"], 1);
        team.dispatcher.Exclusively([&] { EXPECT_EQ(measure(), 1); });
      }
    });
  }
}

TEST(JobPool, ARequestOutlivesItsJobButNotEveryJob) {
  ThreadJobPool team(1, false, [](int job, const json& request) {
    if (job == 1 || request["op"] == "poison") throw EnvironmentError("planted");
    return json{{"job", job}};
  });
  EXPECT_EQ(team.dispatcher.Ask({"p"}, kPing)["job"], 2);
  EXPECT_THAT(
      [&] {
        team.dispatcher.Ask({"p"}, {{"op", "poison"}});
      },
      ThrowsMessage<EnvironmentError>(HasSubstr("5 jobs in a row")));
}

TEST(JobPool, GivesUpWhenNoJobStarts) {
  const auto no_torch = [](int, const json&) -> json { throw EnvironmentError("no torch"); };
  ThreadJobPool team(2, false, no_torch, /*on_gpu=*/true);
  EXPECT_THAT([&] { team.pool.Device(); }, ThrowsMessage<EnvironmentError>(HasSubstr("no torch")));
}

TEST(JobPool, ReplacesAJobThatGotAnotherModelOfGpu) {
  std::latch first_is_known(1);
  ThreadJobPool team(
      2, false,
      [&](int job, const json&) {
        if (job > 1) first_is_known.wait();
        return json{{"name", job == 2 ? "A100" : "H100"}};
      },
      /*on_gpu=*/true);
  EXPECT_EQ(team.pool.Device()["name"], "H100");
  first_is_known.count_down();
  while (team.pool.Ready().size() < 2) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_THAT(team.pool.Ready(), ::testing::ElementsAre("1", "3"));
}

TEST(Job, EndsWhenItsCoordinatorStaysSilent) {
  const TempDir folder;
  const Spool spool(folder.path());
  spool.Open({.linger_s = 0.2});
  spool.Post("1", "last", kPing);
  ServeSpool(spool, "1", [](const json&) { return json::object(); });
  EXPECT_EQ(spool.Replies().size(), 1);
}

TEST(Spool, ACopyOfARunDoesNotTakeTheJobsOfTheOriginal) {
  const TempDir folder;
  const std::string name = Spool(folder.path() / "a").Open({});
  std::filesystem::copy(folder.path() / "a", folder.path() / "b");
  EXPECT_EQ(Spool(folder.path() / "a").Open({}), name);
  EXPECT_NE(Spool(folder.path() / "b").Open({}), name);
}

TEST(History, IsNotOpenedWhileAnotherNodeHasIt) {
  const TempDir folder;
  const std::filesystem::path claim = folder.path() / "history.node";
  const auto open = [&] { const History history(folder.path(), ""); };
  {
    const History owner(folder.path(), "");
    EXPECT_TRUE(exists(claim));
    open();
  }
  EXPECT_FALSE(exists(claim));
  WriteFileAtomically(claim, "its-boot-id login2\n");
  EXPECT_THAT(open, ThrowsMessage<EnvironmentError>(HasSubstr("is open on login2")));
  last_write_time(claim, last_write_time(claim) - std::chrono::minutes(2));
  EXPECT_NO_THROW(open());
}

}  // namespace
}  // namespace sce::test
