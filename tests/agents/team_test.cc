// Teams on landscapes whose best points are known, with the real schedulers and a pretend judge.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <set>

#include "agents/team/gains.h"
#include "agents/team/merge.h"
#include "rag/record.h"
#include "strategy/schedule/strategy_proto.h"
#include "tests/agents/fake_resources.h"

namespace sce::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Under the landscapes below, work distribution wins by `reverse_sweep`, and loading by
// `streaming_access`.
const ProgramGenes kTeamStart = {
    .regions = {{"row", {{"row_tile", {{"threads", 256}, {"threads_per_row", 256}}}}}}};

bool Reverses(const std::string& strategy) { return Has(strategy, "reverse_sweep"); }
bool Streams(const std::string& strategy) { return Has(strategy, "streaming_access"); }
double TwoHills(const std::string& strategy) {
  return (Reverses(strategy) ? 0.8 : 1) * (Streams(strategy) ? 0.9 : 1);
}

struct TeamRun {
  explicit TeamRun(const std::string& journal = "") : fake(journal) {
    options.seeds = 0;
    options.epochs = 1;
    options.generations = 1;
    options.population = 12;
    options.roofline = false;
    options.team = {.workers = 4, .plateau_workers = 3, .small_gain = 0.02};
    fake.judge.step_ms = TwoHills;
  }

  const TeamRecord& Go(SearchHooks hooks = {}) {
    SearchResources resources = fake.Get(retriever);
    resources.judge_of = judge_of;
    evolution.emplace(task, options, resources, std::move(hooks));
    evolution->Run({&kTeamStart, 1});
    return evolution->team();
  }
  std::string Winner() const { return evolution->Winner()->screening.strategy(); }

  Task task = FakeTask(SoftmaxProblem());
  SearchOptions options = SmallSearch();
  FakeResources fake;
  const Retriever* retriever = nullptr;
  std::function<Judge&(int)> judge_of;
  std::optional<Evolution> evolution;
};

const WorkerRound& ShiftWith(const TeamRound& round, std::string_view technique) {
  const auto found = std::ranges::find_if(
      round.parts, [&](const WorkerRound& part) { return part.direction.Has(technique); });
  if (found == round.parts.end()) throw std::logic_error("no worker has that technique");
  return *found;
}

TEST(Team, MergesIndependentWinsAndStartsTheNextRoundFromThere) {
  TeamRun run;
  run.options.epochs = 2;
  const TeamRecord& team = run.Go();
  const TeamRound& round = team.rounds.at(0);
  ASSERT_EQ(round.decision, Decision::kMerge);
  EXPECT_NEAR(round.gain(), 0.28, 1e-9);
  const Candidate* winner = run.evolution->Winner();
  EXPECT_EQ(winner->id, round.winner);
  EXPECT_EQ(winner->origin, "merge");
  EXPECT_TRUE(winner->verified() && Reverses(run.Winner()) && Streams(run.Winner()));
  EXPECT_EQ(team.rounds.at(1).baseline, round.winner);
}

TEST(Team, KeepsTheBetterWinWhenTheMergeIsSlowerOrWrong) {
  for (const bool wrong : {false, true}) {
    TeamRun run;
    const auto both = [](const std::string& each) { return Reverses(each) && Streams(each); };
    run.fake.judge.step_ms = [&](const std::string& each) {
      return both(each) && !wrong ? 0.85 : TwoHills(each);
    };
    run.fake.judge.verify = [&](const std::string& each) -> Verdict {
      return {.reason = both(each) && wrong ? Reason::kWrongResult : Reason::kAccepted};
    };
    const TeamRound& round = run.Go().rounds.at(0);
    EXPECT_EQ(round.decision, Decision::kAdopt);
    ASSERT_EQ(round.merges.size(), 1);
    EXPECT_THAT(round.merges[0].why, HasSubstr(wrong ? "wrong_result" : "not faster"));
    EXPECT_TRUE(Reverses(run.Winner()) && !Streams(run.Winner()));
  }
}

TEST(Team, EachWorkerHasItsOwnDirectionAndJudge) {
  for (const int workers : {2, 9}) {  // Nine are more than there are gene groups.
    TeamRun run;
    run.options.population = 3;
    run.options.team.workers = workers;
    std::vector<FakeJudge> judges(workers);
    run.judge_of = [&](int worker) -> Judge& { return judges[worker - 1]; };
    const TeamRound& round = run.Go().rounds.at(0);
    int busy = 0;
    for (const WorkerRound& part : round.parts) {
      for (const WorkerRound& other : round.parts) {
        EXPECT_TRUE(&other == &part || !part.direction.Overlaps(other.direction));
      }
      if (part.children.empty()) continue;
      ++busy;
      EXPECT_EQ(judges[part.worker - 1].screened.size(), 1 + part.children.size());
      for (const ChildRecord& child : part.children) {
        const auto in_direction = [&](const std::string& technique) {
          return Has(testing::PrintToString(child.changes), technique);
        };
        EXPECT_TRUE(std::ranges::any_of(part.direction.techniques, in_direction)) << child.id;
      }
    }
    EXPECT_GE(busy, std::min(workers, 7));
  }
}

TEST(Team, OnlyTheWorkerWithTheFusionGenesCutsTheProgramAnew) {
  TeamRun run;
  run.task = FakeTask(SoftmaxProblem({1, 1, 0}));
  run.options.population = 3;
  run.options.team.workers = 6;
  const TeamRound& round = run.Go().rounds.at(0);
  const auto recut = [](const ChildRecord& child) {
    return Has(testing::PrintToString(child.changes), "fuse(");
  };
  for (const WorkerRound& part : round.parts) {
    EXPECT_EQ(std::ranges::any_of(part.children, recut), part.direction.Has("fuse"));
  }
}

TEST(Team, AWinThatIsOnlyAFasterCardsIsNoWin) {
  TeamRun run;
  run.options.team.workers = 1;
  FakeJudge lucky;  // Everything but the baseline seems fast here.
  lucky.step_ms = [&](const std::string&) { return lucky.screened.size() == 1 ? 1 : 0.5; };
  run.judge_of = [&](int) -> Judge& { return lucky; };
  run.fake.judge.step_ms = [](const std::string&) { return 1; };
  const TeamRound& round = run.Go().rounds.at(0);
  EXPECT_EQ(round.parts[0].compared_ms, 1);
  EXPECT_EQ(round.winner, "");
  EXPECT_EQ(run.evolution->Winner()->id, round.baseline);
}

TEST(Team, GivesFreshDirectionsAndStopsAfterTwoEmptyRounds) {
  TeamRun run;
  run.options.epochs = 9;
  run.options.population = 2;
  run.options.team.workers = 2;
  run.fake.judge.step_ms = [](const std::string&) { return 1; };
  const TeamRecord& team = run.Go();
  ASSERT_EQ(team.rounds.size(), 2);
  EXPECT_EQ(team.rounds[0].decision, Decision::kFresh);
  EXPECT_EQ(run.evolution->stopped_by(), "team_empty_rounds");
  for (const WorkerRound& part : team.rounds[1].parts) {
    ASSERT_FALSE(part.children.empty());
    for (const WorkerRound& before : team.rounds[0].parts) {
      EXPECT_FALSE(part.direction.Overlaps(before.direction));
    }
  }
}

TEST(Team, StopsAfterThreeRoundsOfSmallGains) {
  TeamRun run;
  run.options.epochs = 9;
  run.options.population = 2;
  run.options.noise = 0.005;
  run.options.team.workers = 1;
  int epoch = 0;
  std::map<std::string, double> times_ms;  // What is new is 1% faster in each epoch.
  run.fake.judge.step_ms = [&](const std::string& each) {
    return times_ms.try_emplace(each, 1 - 0.01 * epoch).first->second;
  };
  const TeamRecord& team = run.Go({.on_round = [&](Round round) { epoch = round.epoch; }});
  ASSERT_EQ(team.rounds.size(), 3);
  EXPECT_EQ(team.rounds[2].decision, Decision::kAdopt);
  EXPECT_EQ(run.evolution->stopped_by(), "team_small_gains");
}

TEST(Team, LetsAPromisingWorkerGoOnWithItsChildren) {
  TeamRun run;
  run.options.epochs = 2;
  run.options.population = 2;
  run.options.team.workers = 1;
  run.fake.judge.step_ms = [&](const std::string&) {  // Within noise of the baseline.
    return run.fake.judge.screened.back() == run.fake.judge.screened.front() ? 1 : 0.99;
  };
  const TeamRecord& team = run.Go();
  ASSERT_EQ(team.rounds.at(0).decision, Decision::kExtend);
  const WorkerRound& next = team.rounds.at(1).parts[0];
  EXPECT_EQ(team.rounds[1].baseline, team.rounds[0].baseline);
  EXPECT_EQ(next.direction.name, team.rounds[0].parts[0].direction.name);
  EXPECT_EQ(next.best.id, team.rounds[0].parts[0].best.id);
  EXPECT_EQ(team.rounds[1].decision, Decision::kFresh);
}

TEST(Team, ReroutesAWorkerAfterThreeReverts) {
  TeamRun run;
  run.options.epochs = 2;
  run.options.generations = 6;
  run.options.population = 1;
  run.options.team.workers = 1;
  run.fake.judge.step_ms = [&](const std::string&) {  // Only the first child is a gain.
    const std::vector<std::string>& screened = run.fake.judge.screened;
    return screened.size() >= 3 && screened.back() == screened[2] ? 0.5 : 1;
  };
  const TeamRecord& team = run.Go();
  const WorkerRound& part = team.rounds.at(0).parts[0];
  EXPECT_TRUE(part.won);
  EXPECT_EQ(part.children.size(), 4);
  EXPECT_EQ(part.rerouted, "3 reverts");
  EXPECT_FALSE(team.rounds.at(1).parts[0].direction.Overlaps(part.direction));
}

// The resolver can lead workers of different directions to one plan; here they are put there.
TEST(Team, ReroutesOneOfTwoWorkersThatConverge) {
  TeamRun run;
  run.options.team.workers = 2;
  const SearchResources resources = run.fake.Get();
  Translator translator(run.task, resources.compile, resources.pool);
  Revisor revisor(run.task, run.options, translator, run.fake.model);
  Population population;
  Examiner examiner(run.task, translator, resources.judge, resources.journal, run.fake.model,
                    population);
  const auto raise = [&](const ProgramGenes& genes, Round round) -> const Candidate& {
    examiner.Screen({std::get<Draft>(translator.Plan(genes))}, round);
    examiner.Verify(population.all().back(), round);
    return population.all().back();
  };
  const Candidate& baseline = raise(kTeamStart, {});
  Orchestrator orchestrator(run.task, run.options, translator, revisor, examiner, population,
                            nullptr);
  ASSERT_TRUE(orchestrator.Leads(1));
  const std::vector<Assignment> assignments = orchestrator.Plan(1, {});
  ProgramGenes idea = baseline.genes();
  idea.regions[0].genes["reverse_sweep"];
  Population island;
  island.Add(baseline);
  island.Add(raise(idea, {1, 2}));
  for (const Assignment& assignment : assignments) orchestrator.Collect(assignment, island);
  orchestrator.Decide();
  orchestrator.Plan(2, {});

  const std::vector<TeamRound>& rounds = orchestrator.record().rounds;
  EXPECT_EQ(rounds[0].decision, Decision::kAdopt);
  EXPECT_EQ(rounds[1].parts[0].direction.name, rounds[0].parts[0].direction.name);
  EXPECT_NE(rounds[1].parts[1].direction.name, rounds[0].parts[1].direction.name);
  EXPECT_EQ(rounds[1].parts[1].why, "rerouted: it came upon the idea of worker 1");
}

TEST(Team, TakesDirectionsAndLeadsFromTheHistory) {
  TeamRun run;
  const TempDir folder;
  History history(folder.path(), "");
  pb::Record win;
  *win.mutable_problem() = run.task.shape;
  *win.mutable_device() = DescribeDevice(run.task.device_name, run.task.hardware);
  ProgramGenes genes = kTeamStart;
  genes.regions[0].genes["row_tile"] = {{"threads", 1024}, {"threads_per_row", 1024}};
  *win.mutable_strategy() = ToProto(genes);
  win.set_outcome(pb::Record::VERIFIED);
  win.mutable_metrics()->set_latency_ms(1);
  history.Add({&win, 1});
  const Retriever retriever(history);
  run.retriever = &retriever;
  run.options.population = 3;
  run.options.team.workers = 4;
  const WorkerRound& part = ShiftWith(run.Go().rounds.at(0), "row_tile");
  EXPECT_EQ(part.children.at(0).origin, "history");
  EXPECT_THAT(part.children[0].changes,
              ::testing::Contains("row_tile(threads=1024, threads_per_row=1024)"));
}

TEST(Team, FormsOnAPlateauAndSpendsNoMoreChildren) {
  for (const int epochs : {2, 4}) {
    TeamRun run;
    run.options.epochs = epochs;
    run.options.generations = 2;
    run.options.population = 3;
    run.options.team.workers = 0;
    run.options.team.plateau = 5;
    run.fake.judge.step_ms = [](const std::string&) { return 1; };
    const TeamRecord& team = run.Go();
    EXPECT_LE(run.evolution->population().all().size(), 1 + epochs * 2 * 3);
    ASSERT_EQ(team.rounds.size(), epochs == 4 ? 1 : 0);
    if (epochs == 2) continue;
    EXPECT_TRUE(team.on_plateau);
    EXPECT_EQ(team.rounds[0].epoch, 4);
  }
  EXPECT_EQ(LastWithout(0.02, {0, 0.01, 0.03, 0.01, 0}), 2);
}

TEST(Team, AJournalFromBeforeTheTeamIsResumedAsItWas) {
  TeamRun alone;
  alone.options.team.workers = 0;
  alone.Go();
  TeamRun resumed(ReadFile(alone.fake.journal_file));
  EXPECT_TRUE(resumed.Go().rounds.empty());
  EXPECT_TRUE(resumed.fake.judge.screened.empty());
}

TEST(Team, ResumesAtAnyCutWithTheSameDecisions) {
  const auto story = [](TeamRun& run) {
    run.options.epochs = 2;
    run.options.population = 2;
    run.options.team.workers = 3;
    // Every technique helps.
    run.fake.judge.step_ms = [](const std::string& each) { return 100.0 / std::ssize(each); };
    std::string text;
    for (const TeamRound& round : run.Go().rounds) {
      text += round.baseline + std::string(NameOf(round.decision)) + round.winner;
      for (const WorkerRound& part : round.parts) text += part.direction.name + part.best.id;
      for (const MergeTrial& trial : round.merges) text += trial.why;
    }
    return text + run.Winner();
  };
  const auto evaluations = [](const TeamRun& run) {
    std::multiset<std::string> all;
    for (const pb::Evaluation& line : Journal(run.fake.journal_file).Earlier(7)) {
      if (line.stage() != kCompareStage) all.insert(line.stage() + line.candidate());
    }
    return all;
  };
  TeamRun whole;
  const std::string expected = story(whole);
  ASSERT_THAT(expected, HasSubstr("faster than each, and verified"));
  const std::string journal = ReadFile(whole.fake.journal_file);
  for (size_t end = 0; end != std::string::npos; end = journal.find('\n', end + 1)) {
    TeamRun resumed(journal.substr(0, end + 20));
    EXPECT_EQ(story(resumed), expected) << end;
    EXPECT_EQ(evaluations(resumed), evaluations(whole)) << end;
    if (end + 1 < journal.size()) continue;
    EXPECT_TRUE(resumed.fake.judge.screened.empty());
  }
}

TEST(Merge, TakesEachSidesChangesAndSettlesAClashByDirection) {
  const auto genes = [](Genes own) { return ProgramGenes{.regions = {{"row", std::move(own)}}}; };
  const ProgramGenes base = genes({{"tile", {{"m", 1}}}, {"ring", {{"n", 4}}}, {"pad", {}}});
  const ProgramGenes first = genes({{"tile", {{"m", 2}}}, {"ring", {{"n", 3}}}, {"pad", {}}});
  const ProgramGenes second = genes({{"tile", {{"m", 1}}}, {"ring", {{"n", 5}}}});
  EXPECT_THAT(ChangesFrom(base, *MergeGenes(base, first, second, {"loading", {"ring"}})),
              ElementsAre("no pad", "ring(n=5)", "tile(m=2)"));
  EXPECT_THAT(ChangesFrom(base, *MergeGenes(base, first, second, {"layout", {"pad"}})),
              ElementsAre("no pad", "ring(n=3)", "tile(m=2)"));
  EXPECT_FALSE(MergeGenes(base, first, {.regions = {{"map", {}}}}, {}));
  EXPECT_FALSE(SameIdea({"a", "b"}, {"a", "c"}) || SameIdea({"a"}, {}));
}

}  // namespace
}  // namespace sce::test
