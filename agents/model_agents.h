// The Manager, the Translator and the Revisor when a language model plays them. Each child goes
//
//   generate or cross ─► apply ─► judge ─► align
//                                  │ ▲
//                                  ▼ │
//                                 repair
//
// and a reply that cannot be used ends only that child. One that writes a single region of the
// leader goes straight to the judge, and needs no alignment.
#pragma once

#include <deque>
#include <future>
#include <optional>
#include <string>
#include <vector>

#include "agents/examiner.h"
#include "agents/llm/client.h"
#include "agents/prophet.h"
#include "agents/search_options.h"
#include "rag/retriever.h"
#include "strategy/schedule/random.h"

namespace sce {

// Thrown when a round cannot end until prompts in the mailbox are answered.
class AwaitingReplies : public std::exception {};

// For one thread at a time; only the requests run on others. What it is given must outlive it.
class ModelAgents {
 public:
  // `retriever` and `history` may be null.
  ModelAgents(const Task& task, const SearchOptions& options, llm::Client& client,
              Translator& translator, Prophet& prophet, Examiner& examiner,
              const Population& population, const Retriever* retriever, const History* history);

  // Sends the first question for each of the round's children, and returns at once.
  void Begin(Round round, const pb::Guidance& guidance, const std::vector<Candidate>& parents);
  // Takes every child as far as it gets. Throws AwaitingReplies.
  void Finish();

  bool over_limit() const { return over_limit_; }

 private:
  enum class Step : uint8_t { kPropose, kWrite, kWriteRegion, kAlign };

  struct Child {
    int number;
    Draft draft;       // So far: its origin, its parents and its strategy.
    std::string base;  // The source that the next reply changes; may be empty.
    int repairs = 0;
    Step step = Step::kPropose;
    std::string key;  // Of the question that is out.
    std::future<llm::Answer> answer;
    // Of a child that writes one region: its key, and what takes the place of the whole problem.
    std::optional<uint64_t> region;
    llm::Fields own_fields;
  };

  void ProposeChild(int number, const std::vector<Candidate>& parents, Random& random);
  // For the region with the `rank`-th most at stake, from 0. False if there is none to write.
  bool AskForRegion(int number, size_t rank, const Candidate& leader);
  void TakeReplies();
  bool AskForRepairs(int attempt);
  void Ask(Child child, Step step, const char* agent, const std::string& prompt,
           llm::Fields fields);
  // Each returns why the reply is of no use, or nothing.
  std::optional<std::string> Apply(Child& child, const std::string& reply);
  std::optional<std::string> Examine(Child& child, const std::string& reply);
  std::optional<std::string> ExamineRegion(Child& child, const std::string& reply);
  std::optional<std::string> Align(const Child& child, const std::string& reply);
  std::string SourceOf(const Candidate& candidate) const;

  const Task& task_;
  const SearchOptions search_;
  llm::Client& client_;
  const llm::Options& options_;
  Translator& translator_;
  Prophet& prophet_;
  Examiner& examiner_;
  const Population& population_;
  const std::string records_;

  Round round_;
  llm::Fields common_;
  std::deque<Child> waiting_;
  std::vector<Child> failed_;  // Since repairs were last asked for.
  bool in_mailbox_ = false;
  bool over_limit_ = false;
};

}  // namespace sce
