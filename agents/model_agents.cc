#include "agents/model_agents.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "agents/alignment.h"
#include "agents/briefing.h"
#include "agents/llm/replies.h"
#include "agents/tournament.h"
#include "base/hash.h"

namespace sce {

ModelAgents::ModelAgents(const Task& task, const SearchOptions& options, llm::Client& client,
                         Translator& translator, Examiner& examiner, const Population& population,
                         const Retriever* retriever, const History* history)
    : task_(task),
      search_(options),
      client_(client),
      options_(client.options()),
      translator_(translator),
      examiner_(examiner),
      population_(population),
      records_(DescribeRecords(task, retriever, history, options_.share_history)) {}

void ModelAgents::Begin(Round round, const pb::Guidance& guidance,
                        const std::vector<Candidate>& parents) {
  round_ = round;
  common_ =
      CommonFields(task_, translator_.CutFor({}), guidance, client_.prompts(), options_.language);
  Random random(
      HashCombine(HashCombine(StableHash("model", search_.seed), round.epoch), round.generation));
  for (int number = 1; number <= options_.children; ++number) ProposeChild(number, parents, random);
}

// Odd children are crossed where there are two parents, and the others are generated.
void ModelAgents::ProposeChild(int number, const std::vector<Candidate>& parents, Random& random) {
  Child child{.number = number, .draft = {.origin = "llm_generation"}};
  if (number % 2 == 0 || parents.size() < 2) {
    std::string current = "None yet.";
    if (!parents.empty()) {
      child.draft.parents = {parents.front().id};
      child.base = SourceOf(parents.front());
      current = DescribeCandidate(parents.front());
    }
    const std::string variant = fmt::format("{} of {}", number, options_.children);
    return Ask(std::move(child), Step::kPropose, "manager", "generate",
               {{"records", records_}, {"current", current}, {"variant", variant}});
  }
  const size_t one = TournamentWinner(parents.size(), search_.tournament, random);
  size_t other = TournamentWinner(parents.size() - 1, search_.tournament, random);
  other += other >= one ? 1 : 0;
  const Candidate& first = parents[std::min(one, other)];
  const Candidate& second = parents[std::max(one, other)];
  child.draft.parents = {first.id, second.id};
  child.base = SourceOf(first);
  if (options_.crossover == "code") {
    child.draft.origin = "llm_code_crossover";
    const llm::Fields sources = {{"first", child.base}, {"second", SourceOf(second)}};
    return Ask(std::move(child), Step::kWrite, "translator", "cross_code", sources);
  }
  child.draft.origin = "llm_crossover";
  Ask(std::move(child), Step::kPropose, "manager", "cross",
      {{"first", DescribeCandidate(first)}, {"second", DescribeCandidate(second)}});
}

void ModelAgents::Finish() {
  EvaluateAndRepair([&] { TakeReplies(); }, [&](int attempt) { return AskForRepairs(attempt); });
  if (std::exchange(in_mailbox_, false)) throw AwaitingReplies();
}

void ModelAgents::TakeReplies() {
  while (!waiting_.empty()) {
    Child child = std::move(waiting_.front());
    waiting_.pop_front();
    const llm::Answer answer = child.answer.get();
    in_mailbox_ |= answer.status == llm::Answer::kInMailbox;
    over_limit_ |= answer.status == llm::Answer::kOverLimit;
    if (answer.status == llm::Answer::kInMailbox || answer.status == llm::Answer::kOverLimit)
      continue;
    const std::string key = child.key;
    const std::optional<std::string> fault =
        answer.status == llm::Answer::kFailed ? answer.text
        : child.step == Step::kPropose        ? Apply(child, answer.text)
        : child.step == Step::kWrite          ? Examine(child, answer.text)
                                              : Align(child, answer.text);
    if (fault) examiner_.RefuseReply(key, *fault, round_);
  }
}

bool ModelAgents::AskForRepairs(int attempt) {
  for (Child& child : std::exchange(failed_, {})) {
    if (attempt > options_.repair_tries) break;
    const Candidate& candidate = *population_.Find(child.draft.id);
    const llm::Fields fields = {{"kernel", child.base},
                                {"profile", DescribeCandidate(candidate)},
                                {"failure", fmt::format("{}: {}", candidate.latest().outcome(),
                                                        candidate.latest().detail())}};
    child.repairs = attempt;
    child.draft.origin = "llm_repair";
    child.draft.parents = {candidate.id};
    Ask(std::move(child), Step::kWrite, "revisor", "repair", fields);
  }
  return !waiting_.empty();
}

void ModelAgents::Ask(Child child, Step step, const char* agent, const std::string& prompt,
                      llm::Fields fields) {
  fields.insert(common_.begin(), common_.end());
  const llm::Question question{
      .key = fmt::format("p{}-e{}g{}-c{}-{}{}", task_.problem.id, round_.epoch, round_.generation,
                         child.number, prompt,
                         prompt == "repair" ? std::to_string(child.repairs) : ""),
      .problem = task_.problem.id,
      .agent = agent,
      .prompt = client_.prompts().Render(prompt, std::move(fields))};
  child.step = step;
  child.key = question.key;
  child.answer = std::async(std::launch::async,
                            [&client = client_, question] { return client.Ask(question); });
  waiting_.push_back(std::move(child));
}

std::optional<std::string> ModelAgents::Apply(Child& child, const std::string& reply) {
  const auto proposal = llm::ReadProposal(reply);
  if (const auto* unusable = std::get_if<llm::Unusable>(&proposal)) return unusable->why;
  ProgramGenes genes = GenesOfProposal(std::get<pb::Proposal>(proposal), translator_.CutFor({}));
  if (genes.free_text.empty() && !options_.only) {  // The native translator can do all of it.
    auto planned = translator_.Plan(genes);
    if (auto* draft = std::get_if<Draft>(&planned)) {
      draft->origin = child.draft.origin;
      draft->parents = child.draft.parents;
      if (population_.Find(draft->id) == nullptr) examiner_.Screen({*draft}, round_);
      return std::nullopt;
    }
  }
  const llm::Fields fields = {{"strategy", DescribeStrategy(genes)}, {"kernel", child.base}};
  const char* prompt = child.base.empty() ? "write" : "apply";
  child.draft.claimed = std::move(genes);
  Ask(std::move(child), Step::kWrite, "translator", prompt, fields);
  return std::nullopt;
}

std::optional<std::string> ModelAgents::Examine(Child& child, const std::string& reply) {
  const bool triton = options_.language == "triton";
  auto source = llm::ReadSource(reply, child.base, triton ? "class ModelNew" : kLaunchMark);
  if (const auto* unusable = std::get_if<llm::Unusable>(&source)) return unusable->why;
  const Draft draft =
      translator_.Adopt(child.draft, {std::get<std::string>(std::move(source)), triton});
  const Candidate* known = population_.Find(draft.id);
  // After a resume the population holds this very child.
  if (known != nullptr && (known->born() != round_ || known->parents != draft.parents)) {
    return "it equals an earlier kernel";
  }
  if (known == nullptr) examiner_.Screen({draft}, round_);
  const Candidate& candidate = *population_.Find(draft.id);
  if (candidate.sound() && !candidate.verification) examiner_.Verify(candidate, round_);

  child.draft = candidate;
  child.base = candidate.written->source;
  if (candidate.sound()) {
    const llm::Fields fields = {{"kernel", child.base},
                                {"strategy", DescribeStrategy(candidate.genes())}};
    Ask(std::move(child), Step::kAlign, "translator", "align", fields);
  } else {
    failed_.push_back(std::move(child));
  }
  return std::nullopt;
}

std::optional<std::string> ModelAgents::Align(const Child& child, const std::string& reply) {
  const auto proposal = llm::ReadProposal(reply);
  if (const auto* unusable = std::get_if<llm::Unusable>(&proposal)) return unusable->why;
  examiner_.Align(*population_.Find(child.draft.id), std::get<pb::Proposal>(proposal), round_);
  return std::nullopt;
}

std::string ModelAgents::SourceOf(const Candidate& candidate) const {
  if (candidate.written) return candidate.written->source;
  // Its buffers are those of the default cut only as far as the inputs and outputs go, which is all
  // that CompileWritten takes from there.
  return options_.language == "triton" ? "" : AsWritten(*candidate.plan);
}

}  // namespace sce
