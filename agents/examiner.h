// Takes candidates to the judge, and writes each answer to the journal before it counts. What the
// journal already holds is read from there and never evaluated again.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "agents/journal.h"
#include "agents/population.h"
#include "agents/translator.h"
#include "judge/judge.h"
#include "roofline/cost_model.h"

namespace sce {

// Without a GPU, screening is compiling and estimating, and verifying is emulating.
// For one thread at a time. What it is given must outlive it.
class Examiner {
 public:
  // `worker` is zero except on the island of a team's worker.
  Examiner(const Task& task, Translator& translator, Judge& judge, Journal& journal,
           CostModel& model, Population& population, int worker = 0);

  // Whether an earlier process got as far as `round`, and whether it went on from there.
  bool WasReached(Round round) const;
  bool WasPassed(Round round) const { return WasReached({round.epoch, round.generation + 1}); }
  // Whether an earlier process began `epoch` with no team.
  bool WasBegunAlone(int epoch) const;

  // Adds to the population what an earlier process evaluated in `round`. Returns how many of those
  // were bred, and not made by the Revisor, by a language model or as a last resort.
  size_t Recall(Round round);

  // Adds each draft to the population, with one quick draw and a time. One in Triton must come
  // alone, and is verified at once.
  void Screen(const std::vector<Draft>& drafts, Round round);

  // What Screen would record for a native draft. It reaches neither the population nor the journal.
  pb::Evaluation Probe(const Draft& draft);

  // Adds to the candidate its verdict on every draw.
  void Verify(const Candidate& candidate, Round round);

  // Fresh times, taken one after another on one GPU; zero for a candidate that fails, and so is no
  // longer sound. Without a GPU, their estimates. A round has at most one comparison.
  std::vector<double> Compare(const std::vector<const Candidate*>& candidates, Round round);

  // Adds to the population what another examiner has found, or brings it up to date.
  void TakeIn(const Population& island, const Examiner& its_examiner);

  // Replaces a written candidate's strategy by those of `claims` that its PTX bears out.
  void Align(const Candidate& candidate, const pb::Proposal& claims, Round round);

  // Notes, once, why the reply to the question `key` is of no use.
  void RefuseReply(const std::string& key, const std::string& why, Round round);
  int refused_replies() const { return static_cast<int>(refused_.size()); }

  // Notes that a verified candidate failed its final measurement.
  void Disqualify(const Candidate& candidate, const Verdict& verdict, Round round);

  // The candidate's kernels for the GPU. Throws EnvironmentError if they no longer compile.
  Executable ExecutableOf(const Candidate& candidate) const;

 private:
  pb::Evaluation Begin(const std::string& id, std::string_view stage, Round round) const;
  pb::Evaluation Begin(const Draft& draft, std::string_view stage, Round round) const;
  std::variant<Draft, Refusal> DraftOf(const pb::Evaluation& screening);
  pb::Evaluation BeginScreening(const Draft& draft, Round round) const;
  void ScreenTriton(const Draft& draft, Round round);
  std::vector<Screening> TimeAgain(const std::vector<const Candidate*>& candidates);
  Verdict VerdictOn(const Candidate& candidate);
  CompiledProgram CompiledOf(const Candidate& candidate) const;
  Verdict Emulate(const Candidate& candidate);
  Verdict VerifyOverRanges(const Candidate& candidate);
  void Record(const pb::Evaluation& evaluation);
  void Admit(Draft draft, const pb::Evaluation& screening, bool aligned = false);

  const Task& task_;
  Translator& translator_;
  Judge& judge_;
  Journal& journal_;
  CostModel& model_;
  Population& population_;
  const int worker_;
  const std::vector<pb::Evaluation> earlier_;
  std::set<std::string> refused_;
};

}  // namespace sce
