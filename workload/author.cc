#include "workload/author.h"

#include <fmt/format.h>

#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "strategy/schedule/communication.h"
#include "workload/harness.h"
#include "workload/tunables.h"

namespace sce::workload {
namespace {

constexpr size_t kLongestChange = 200;
constexpr size_t kLongestAdvice = 4000;
constexpr size_t kTrialsReviewed = 40;
constexpr int kArchivedShown = 2;

// Cut at a character's edge.
std::string Clipped(std::string_view text, size_t bytes) {
  while (bytes < text.size() && (text[bytes] & 0xc0) == 0x80) --bytes;
  return std::string(Trim(text.substr(0, bytes)));
}

// All that a prompt may know of how a program did.
std::string ResultForPrompt(const Trial& trial) {
  if (trial.refused()) return OutcomeOf(trial);
  return fmt::format("{}\nMetrics: {}\nFeedback: {}", trial.passed() ? OutcomeOf(trial) : "failed",
                     trial.assessed.metrics, trial.assessed.feedback);
}

std::string DescribeTechniques() {
  std::string text;
  for (const TechniqueSpec& spec : CommunicationTechniques()) {
    text += fmt::format("- {}: {} It applies if {}.", spec.name, spec.summary, spec.condition);
    for (const auto& [name, values, snapping] : spec.parameters) {
      text += fmt::format(" Try {} = {}.", name, fmt::join(values, ", "));
    }
    text += '\n';
  }
  return text;
}

std::string DescribeBlocks(const Trial& trial) {
  const MarkedProgram program = FindBlocks(trial.source, trial.id);
  std::string text = fmt::format("{}: {}\n\n", trial.id, ResultForPrompt(trial));
  for (const Range block : program.blocks)
    text += fmt::format("```\n{}```\n\n", block.In(program.text));
  return text;
}

std::string DescribeArchive(const Islands& islands, const Trial& parent, const Trial* mate) {
  std::string text;
  int shown = 0;
  for (const Trial* other : islands.archive()) {
    if (other != &parent && other != mate && shown++ < kArchivedShown)
      text += DescribeBlocks(*other);
  }
  return text.empty() ? "None yet." : text;
}

bool BlocksPrintResult(const MarkedProgram& program, const Settings& settings) {
  return std::ranges::any_of(
      program.blocks, [&](Range block) { return PrintsResult(block.In(program.text), settings); });
}

// The program that a reply makes of `base`. Throws InputError with the reason to refuse it.
std::string ChildIn(const llm::Answer& answer, const Trial& base, const Workload& workload,
                    const Islands& islands) {
  const auto usable = []<typename Value>(std::variant<Value, llm::Unusable> read) {
    if (const auto* unusable = std::get_if<llm::Unusable>(&read)) throw InputError(unusable->why);
    return std::get<Value>(std::move(read));
  };
  if (answer.status == llm::Answer::kFailed) throw InputError("no reply: " + answer.text);
  const MarkedProgram seed = FindBlocks(workload.seed, workload.seed_file());
  const MarkedProgram child =
      usable(GraftBlocks(seed, usable(llm::ReadSource(answer.text, base.source, kBlockStart))));
  if (BlocksPrintResult(child, workload.settings) && !BlocksPrintResult(seed, workload.settings)) {
    throw InputError("it prints a time or a verdict of its own");
  }
  FindTunables(child, "the child");
  if (islands.digests().contains(Digest(child.text))) throw InputError("it has been tried before");
  return child.text;
}

Trial AskForChild(Session& session, const Islands& islands, Trial child, const Trial& base,
                  llm::Fields fields) {
  if (const Trial* known = session.Earlier(child.id)) return *known;
  fields["program"] = base.source;
  fields["result"] = ResultForPrompt(base);
  const llm::Answer answer = session.Ask(child.id + "_" + child.origin,
                                         child.origin == "repair" ? "revisor" : "translator",
                                         child.origin, std::move(fields), child.temperature);
  try {
    child.source = ChildIn(answer, base, session.workload(), islands);
    const std::string_view first = Split(Trim(answer.text), '\n').front();
    if (first.find_first_of("`<#/") != 0) child.change = Clipped(first, kLongestChange);
  } catch (const InputError& refusal) {
    child.assessed.error = refusal.what();
  }
  return session.Settle(std::move(child));
}

}  // namespace

Trial WriteChild(Session& session, const Islands& islands, const Trial& child, const Trial& parent,
                 const Trial* mate, const std::string& recommendations) {
  return AskForChild(
      session, islands, child, parent,
      {{"techniques", DescribeTechniques()},
       {"technique", child.technique.empty() ? "whichever you expect most from" : child.technique},
       {"archive", DescribeArchive(islands, parent, mate)},
       {"mate", mate != nullptr ? DescribeBlocks(*mate) : ""},
       {"recommendations", recommendations.empty() ? "None yet." : recommendations}});
}

Trial RepairChild(Session& session, const Islands& islands, Trial child, const Trial& failed,
                  int attempt) {
  child.id += fmt::format("_repair_{}", attempt);
  child.origin = "repair";
  child.parents = {failed.id};
  return AskForChild(session, islands, std::move(child), failed, {});
}

std::string AskForRecommendations(Session& session, const Islands& islands, int generation,
                                  const std::string& earlier) {
  const std::deque<Trial>& history = islands.history();
  std::string trials;
  for (size_t i = history.size() - std::min(history.size(), kTrialsReviewed); i < history.size();
       ++i) {
    const Trial& trial = history[i];
    trials += fmt::format(
        "- {} ({} of [{}]) {}: {}\n", trial.id, trial.origin, fmt::join(trial.parents, ", "),
        trial.change, ReplaceAll(Clipped(ResultForPrompt(trial), 2 * kLongestChange), "\n", "; "));
  }
  const llm::Answer answer =
      session.Ask(fmt::format("gen_{}_recommend", generation), "manager", "recommend",
                  {{"program", islands.archive().front()->source},
                   {"trials", trials},
                   {"techniques", DescribeTechniques()},
                   {"recommendations", earlier.empty() ? "None." : earlier}});
  if (answer.status == llm::Answer::kFailed) {
    LogWarning("no recommendations after generation {}: {}", generation, answer.text);
    return earlier;
  }
  return Clipped(llm::WithoutReasoning(answer.text), kLongestAdvice);
}

}  // namespace sce::workload
