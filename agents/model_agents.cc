#include "agents/model_agents.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "agents/alignment.h"
#include "agents/briefing.h"
#include "agents/llm/replies.h"
#include "agents/region_briefing.h"
#include "agents/tournament.h"
#include "base/hash.h"
#include "strategy/schedule/written_region.h"

namespace sce {

ModelAgents::ModelAgents(const Task& task, const SearchOptions& options, llm::Client& client,
                         Translator& translator, Prophet& prophet, Examiner& examiner,
                         const Population& population, const Retriever* retriever,
                         const History* history)
    : task_(task),
      search_(options),
      client_(client),
      options_(client.options()),
      translator_(translator),
      prophet_(prophet),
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
  // A large program is beyond one reply. In a smaller one, every other child writes a region.
  const bool can_split = options_.language != "triton" && !options_.only;
  const bool is_large = can_split && translator_.CutFor({}).IsLarge();
  const int before =
      ((round.epoch - 1) * search_.generations + round.generation - 1) * options_.children;
  for (int number = 1; number <= options_.children; ++number) {
    const bool splits = can_split && !parents.empty() && (is_large || number % 2 == 0);
    const int rank = std::max(before + number - 1, 0) / (is_large ? 1 : 2);
    if (!(splits && AskForRegion(number, rank, parents.front())) && !is_large)
      ProposeChild(number, parents, random);
  }
}

bool ModelAgents::AskForRegion(int number, size_t rank, const Candidate& leader) {
  // Those with less than this share of the greatest stake are not worth a reply.
  constexpr double kLeastShare = 0.25;
  if (leader.written || leader.genes().regions.size() < 2) return false;
  const Cut& cut = translator_.CutFor(leader.genes().partition);
  std::vector<double> region_ms(leader.screening.region_ms().begin(),
                                leader.screening.region_ms().end());
  for (size_t i = region_ms.size(); i < cut.keys.size(); ++i)
    region_ms.push_back(leader.plan->PyTorchStep(i) != nullptr ? 1 : 0);
  const std::vector<RegionAdvice> advice = prophet_.Diagnose(leader, region_ms);
  std::vector<double> stakes_ms(advice.size());
  for (size_t i = 0; i < advice.size(); ++i) {
    if (CanBeWritten(cut.program, i)) stakes_ms[cut.FirstTwinOf(i)] += advice[i].stake_ms;
  }
  std::vector<size_t> regions;
  const double most_ms = std::ranges::max(stakes_ms);
  for (size_t i = 0; i < stakes_ms.size(); ++i) {
    if (stakes_ms[i] > kLeastShare * most_ms) regions.push_back(i);
  }
  if (regions.empty()) return false;
  std::ranges::stable_sort(regions, std::greater(), [&](size_t i) { return stakes_ms[i]; });
  const size_t region = regions[rank % regions.size()];
  llm::Fields fields = RegionFields(task_, leader, cut, region, advice[region], client_.prompts());
  Child child{.number = number,
              .draft = {.plan = leader.plan, .origin = "llm_region", .parents = {leader.id}},
              .base = fields.at("kernel"),
              .region = cut.keys[region],
              .own_fields = {{"problem", fields.at("problem")}, {"guidance", ""}}};
  Ask(std::move(child), Step::kWriteRegion, "translator", "region", std::move(fields));
  return true;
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
        : child.step == Step::kWriteRegion    ? ExamineRegion(child, answer.text)
                                              : Align(child, answer.text);
    if (fault) examiner_.RefuseReply(key, *fault, round_);
  }
}

bool ModelAgents::AskForRepairs(int attempt) {
  for (Child& child : std::exchange(failed_, {})) {
    if (attempt > options_.repair_tries) break;
    const Candidate& candidate = *population_.Find(child.draft.id);
    const llm::Fields fields = {{"kernel", child.base},
                                {"profile", child.region ? "None." : DescribeCandidate(candidate)},
                                {"failure", fmt::format("{}: {}", candidate.latest().outcome(),
                                                        candidate.latest().detail())}};
    child.repairs = attempt;
    child.draft.origin = "llm_repair";
    child.draft.parents = {candidate.id};
    const Step step = child.region ? Step::kWriteRegion : Step::kWrite;
    Ask(std::move(child), step, "revisor", "repair", fields);
  }
  return !waiting_.empty();
}

void ModelAgents::Ask(Child child, Step step, const char* agent, const std::string& prompt,
                      llm::Fields fields) {
  fields.insert(child.own_fields.begin(), child.own_fields.end());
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

std::optional<std::string> ModelAgents::ExamineRegion(Child& child, const std::string& reply) {
  auto source = llm::ReadSource(reply, child.base, kLaunchMark);
  if (const auto* unusable = std::get_if<llm::Unusable>(&source)) return unusable->why;
  child.base = std::get<std::string>(std::move(source));
  ProgramGenes genes = child.draft.genes();
  const Cut& cut = translator_.CutFor(genes.partition);
  for (size_t i = 0; i < cut.keys.size(); ++i) {
    if (cut.keys[i] == child.region)
      genes.regions[i] = {genes.regions[i].kind, {}, child.base, cut.keys[i]};
  }
  auto planned = translator_.Plan(genes);
  if (const auto* refusal = std::get_if<Refusal>(&planned)) return refusal->detail;
  auto& draft = std::get<Draft>(planned);
  draft.origin = child.draft.origin;
  draft.parents = child.draft.parents;
  if (population_.Find(draft.id) == nullptr) examiner_.Screen({draft}, round_);
  const Candidate& candidate = *population_.Find(draft.id);
  // Until it is verified, it must not be bred from.
  if (candidate.sound() && !candidate.verification) examiner_.Verify(candidate, round_);
  child.draft = candidate;
  if (!candidate.sound()) failed_.push_back(std::move(child));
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
