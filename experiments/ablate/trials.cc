#include "experiments/ablate/trials.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <optional>

#include "base/arithmetic.h"
#include "base/files.h"
#include "base/text.h"
#include "experiments/ablate/held_out.h"
#include "experiments/ablate/shared_compiler.h"
#include "experiments/ablate/shared_judge.h"
#include "run/machine.h"
#include "run/progress.h"

namespace sce::ablate {
namespace {

// Many searches, and threads of the pool, wait for a kernel that another is compiling or judging.
constexpr int kSearchesPerJob = 2;
constexpr int kThreadsPerJob = 6;

class Stopped : public std::exception {};

int ConcurrentSearches(const Config& config) {
  if (config.concurrent_problems > 0) return config.concurrent_problems;
  const int searches = kSearchesPerJob * CompileJobs(config);
  if (!config.llm.enabled()) return searches;
  return std::clamp(config.llm.concurrency / std::max(1, config.llm.children), 1, searches);
}

const Arm& ArmOf(const TrialKey& key) {
  return FindArm(key.arm == kLongSearch ? kFullArm : key.arm);
}

// Each search has a client of its own, and so gets an equal part of the limits for the whole.
Config ConfigOf(const TrialKey& key, Config config, const Record& record) {
  const size_t arms = record.arms.size() - std::ranges::count(record.arms, kRandomArm);
  const size_t searches =
      (arms * record.seeds.size() + (record.long_evaluations > 0 ? 1 : 0)) * record.problems.size();
  config.llm.max_tokens = (config.llm.max_tokens + searches - 1) / searches;
  config.llm.max_dollars /= static_cast<double>(searches);
  config.search.seed = key.seed;
  config.search
      .team = {};  // A team would spend its evaluations otherwise than the checkpoints say.
  ArmOf(key).change(config);
  if (key.arm == kLongSearch)
    config.search.epochs *= CeilDiv(record.long_evaluations, record.checkpoints.back());
  return config;
}

class Trials {
 public:
  Trials(const TrialContext& context, std::span<const Task> tasks, Record& record)
      : context_(context),
        record_(record),
        earlier_wall_s_(record.wall_s),
        judge_(context.judge, context.folder / "memo.jsonl"),
        compiler_(context.compile, CompileJobs(context.config)),
        pool_(kThreadsPerJob * CompileJobs(context.config)) {
    for (const Task& task : tasks) {
      tasks_[task.problem.id] = &task;
      held_out_[task.problem.id];
    }
    pool_.ParallelFor(tasks.size(), [&](size_t i) {
      std::optional<HeldOut>& known = held_out_.at(tasks[i].problem.id);
      known.emplace(context.history, context.history_id, tasks[i]);
      record.problems.at(i).hidden_records = known->hidden_records;
    });
  }

  int RunAll() {
    const std::vector<TrialKey> keys = record_.Unfinished();
    const auto done = static_cast<int>(record_.searches.size());
    Progress progress(done + static_cast<int>(keys.size()), done);
    std::atomic<size_t> next = 0;
    const auto work = [&] {
      for (size_t i = next++; i < keys.size() && !MustStop(); i = next++)
        Attempt(keys[i], progress);
    };
    ThreadPool searchers(ConcurrentSearches(context_.config));
    std::vector<std::future<void>> workers;
    for (int i = 0; i < searchers.size(); ++i) workers.push_back(searchers.Submit(work));
    for (const auto& worker : workers) worker.wait();
    for (auto& worker : workers) worker.get();
    Save();
    return awaiting_;
  }

 private:
  void Attempt(const TrialKey& key, Progress& progress) {
    try {
      const Trace trace = Search(key);
      progress.Finished(key.problem, Describe(key, trace));
      const std::lock_guard lock(mutex_);
      record_.searches[key] = trace;
      Save();
    } catch (const Stopped&) {
      // Its journal has what it did.
    } catch (const AwaitingReplies&) {
      ++awaiting_;
    } catch (...) {
      failed_ = true;
      throw;
    }
  }

  Trace Search(const TrialKey& key) {
    const Config config = ConfigOf(key, context_.config, record_);
    const std::filesystem::path folder =
        context_.folder / "searches" / fmt::format("{:03}-{}-{}", key.problem, key.arm, key.seed);
    CreateDirectories(folder);
    Journal journal(folder / "journal.jsonl");
    std::optional<llm::Client> client;
    if (config.llm.enabled()) client.emplace(config.llm, folder);
    const HeldOut& known = *held_out_.at(key.problem);
    const SearchResources resources{
        .compile = [this](const ProgramPlan& plan,
                          Backend backend) { return compiler_.Compile(plan, backend); },
        .pool = pool_,
        .judge = judge_,
        .journal = journal,
        .model = config.search.rag ? known.model : prior_,
        .retriever = config.search.rag ? &known.retriever : nullptr,
        .client = client ? &*client : nullptr,
        .compile_source = context_.compile_source,
        .history = &context_.history};
    return RunTrial(
        *tasks_.at(key.problem), ArmOf(key), config.search, resources,
        key.arm == kLongSearch ? std::vector{record_.long_evaluations} : record_.checkpoints,
        [this](Round) {
          if (MustStop()) throw Stopped();
        });
  }

  std::string Describe(const TrialKey& key, const Trace& trace) const {
    const std::string best = trace.improvements.empty()
                                 ? "no kernel"
                                 : fmt::format("{}{:.4g} ms", record_.measured ? "" : "estimated ",
                                               trace.improvements.back().time_ms);
    return Printable(fmt::format("{}, {}, seed {}: {}", tasks_.at(key.problem)->judged.name,
                                 key.arm, key.seed, best));
  }

  double ElapsedS() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - context_.start).count();
  }

  bool MustStop() const {
    return failed_ ||
           (context_.config.time_limit_s > 0 && ElapsedS() > context_.config.time_limit_s);
  }

  void Save() {
    record_.wall_s = earlier_wall_s_ + ElapsedS();
    WriteRecord(record_, context_.folder / kRecordFile);
  }

  const TrialContext& context_;
  Record& record_;  // Its searches and wall time are guarded by mutex_.
  const double earlier_wall_s_;
  std::map<int, const Task*> tasks_;
  std::map<int, std::optional<HeldOut>> held_out_;
  const CostModel prior_;
  SharedJudge judge_;
  SharedCompiler compiler_;
  ThreadPool pool_;
  std::mutex mutex_;
  std::atomic<int> awaiting_ = 0;
  std::atomic<bool> failed_ = false;
};

}  // namespace

int RunTrials(const TrialContext& context, std::span<const Task> tasks, Record& record) {
  return Trials(context, tasks, record).RunAll();
}

}  // namespace sce::ablate
