// The throughput of a team with a GPU for each worker. The loop, the schedulers, the pool and its
// spool are real. Measuring is a STAND-IN that sleeps, and nothing is compiled, so this shows what
// coordination costs, and says nothing of real GPUs.
#include <benchmark/benchmark.h>

#include "base/log.h"
#include "executor/pool_judge.h"
#include "tests/agents/fake_resources.h"
#include "tests/cluster/thread_launcher.h"

namespace sce::test {
namespace {

constexpr std::chrono::milliseconds kStandInScreening{100};  // For each candidate.
constexpr std::chrono::milliseconds kStandInVerification{500};

nlohmann::json MeasureBySleeping(int /*job*/, const nlohmann::json& request) {
  const nlohmann::json accepted = {{"reason", "accepted"}, {"detail", ""}};
  if (request["op"] == "verify") std::this_thread::sleep_for(kStandInVerification);
  if (request["op"] != "screen") return {{"verdict", accepted}};
  nlohmann::json reply;
  for (const nlohmann::json& executable : request["executables"]) {
    std::this_thread::sleep_for(kStandInScreening);
    double time_ms = 0;
    for (const nlohmann::json& step : executable["steps"]) {
      time_ms += FakeJudge().step_ms(step["launch"]["entry"]);
    }
    reply["screenings"].push_back({{"verdict", accepted},
                                   {"latency_ms", time_ms},
                                   {"calls", 1},
                                   {"step_ms", nlohmann::json::array()}});
  }
  return reply;
}

// With one problem, the orchestrator's turns leave GPUs idle. With several, others fill those gaps.
void TeamWithStandInMeasuring(benchmark::State& state) {
  SetConsoleLogLevel(LogLevel::kWarning);
  const int workers = static_cast<int>(state.range(0));
  SearchOptions options = SmallSearch();
  options.population = 6;
  options.team = {.workers = workers, .small_gain = 0.02};
  ThreadJobPool team(workers, true, MeasureBySleeping);
  std::vector<std::unique_ptr<Judge>> judges;
  for (int lane = 0; lane < workers; ++lane) {
    judges.push_back(MakePoolJudge(team.spool, team.pool, team.dispatcher, lane));
  }
  team.pool.Ready();

  std::atomic<size_t> candidates = 0;
  const auto search = [&](int id) {
    Problem problem = SoftmaxProblem({1, 0});
    problem.id = id;
    problem.digest += std::to_string(id);
    const Task task = FakeTask(problem);
    FakeResources fake;
    const auto compile = [&](const ProgramPlan& plan, Backend /*backend*/) {
      Compilation compilation = fake.Compile(plan);
      for (Step& step : std::get<CompiledProgram>(compilation).executable.steps) {
        std::get<Launch>(step).binary = fake.ptx;
      }
      return compilation;
    };
    SearchResources resources{compile, fake.pool, *judges[0], *fake.journal, fake.model, nullptr};
    resources.judge_of = [&](int worker) -> Judge& { return *judges[worker - 1]; };
    Evolution evolution(task, options, resources);
    evolution.Run();
    judges[0]->Finish(task.judged);
    candidates += evolution.population().all().size();
  };
  for (auto _ : state) {
    std::vector<std::jthread> searches;
    for (int id = 1; id <= state.range(1); ++id) searches.emplace_back(search, id);
  }
  state.counters["candidates"] = {static_cast<double>(candidates), benchmark::Counter::kIsRate};
  state.SetLabel("stand-in for measuring");
}
BENCHMARK(TeamWithStandInMeasuring)
    ->ArgNames({"workers", "problems"})
    ->ArgsProduct({{1, 2, 4}, {1, 4}})
    ->Iterations(1)
    ->MeasureProcessCPUTime()
    ->UseRealTime()
    ->Unit(benchmark::kSecond);

}  // namespace
}  // namespace sce::test
