#include "workload/session.h"

#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "workload/nccl.h"
#include "workload/tunables.h"

namespace sce::workload {
namespace {

constexpr const char* kSessionFile = "workload-run.json";

// Scores can be compared only while all of this stays the same.
RunJson IdentityOf(const Workload& workload, const std::string& kind) {
  const Settings& settings = workload.settings;
  const RunJson measuring = RunJson::array(
      {settings.ranks, settings.arguments, settings.environment, settings.build_flags,
       settings.time_pattern, settings.pass_pattern, settings.fail_pattern, settings.rank_weights});
  return {{"format", kRunFormat},
          {"command", kind},
          {"seed", Digest(workload.seed)},
          {"evaluator", Digest(ReadFile(workload.evaluator()))},
          {"way of measuring", Digest(FormatRunJson(measuring))}};
}

std::filesystem::path FolderFor(const Workload& workload, const std::string& kind,
                                const SessionPlace& place) {
  if (workload.config.llm.enabled()) llm::CheckOptions(workload.config.llm);
  const std::filesystem::path runs = workload.folder / "runs";
  if (!place.resume) return place.out.empty() ? RunDirectory::CreateUnique(runs / kind) : place.out;
  std::map<std::filesystem::file_time_type, std::filesystem::path> begun;
  const auto consider = [&](const std::filesystem::path& folder) {
    if (exists(folder / kSessionFile)) begun[last_write_time(folder / kSessionFile)] = folder;
  };
  if (!place.out.empty()) {
    consider(place.out);
  } else if (is_directory(runs)) {
    for (const auto& entry : std::filesystem::directory_iterator(runs)) {
      if (entry.path().filename().string().starts_with(kind)) consider(entry);
    }
  }
  if (begun.empty()) {
    throw InputError(fmt::format("{}: no {} to resume here; leave out --resume",
                                 (place.out.empty() ? runs : place.out).string(), kind));
  }
  return begun.rbegin()->second;
}

// Marks a new folder, or checks an old one. Returns the path of its journal.
std::filesystem::path Claim(const std::filesystem::path& folder, const RunJson& identity,
                            bool resume) {
  if (resume) {
    RunJson stored = ReadRunJson(folder / kSessionFile);
    for (const auto& part : identity.items()) {
      if (stored[part.key()] == part.value()) continue;
      throw InputError(fmt::format("{}: it began with another {}; start anew, without --resume",
                                   folder.string(), part.key()));
    }
  } else if (is_empty(folder)) {
    WriteFileAtomically(folder / kSessionFile, FormatRunJson(identity));
  } else {
    throw InputError(folder.string() + " is not empty; add --resume, or choose another --out");
  }
  return folder / "journal.jsonl";
}

RunJson OrNull(const std::optional<double>& value) { return value ? RunJson(*value) : RunJson(); }

}  // namespace

Paused::Paused(const std::filesystem::path& mailbox)
    : EnvironmentError(fmt::format(
          "paused: prompts wait in {}; answer them, then give the same command with --resume",
          mailbox.string())) {}

Session::Session(const Workload& workload, const std::string& kind, const SessionPlace& place)
    : workload_(workload),
      kind_(kind),
      evaluator_(workload),
      directory_(FolderFor(workload, kind, place)),
      journal_(Claim(folder(), IdentityOf(workload, kind), place.resume)) {
  SetLogFile(folder() / "log.txt");
  const std::string lines = journal_.TakeEarlier();
  int number = 0;
  for (const std::string_view line : Split(lines, '\n')) {
    ++number;
    if (Trim(line).empty()) continue;
    const std::optional<Trial> trial = TrialFromLine(line);
    if (!trial) {
      throw InputError(fmt::format("{}/journal.jsonl:{}: damaged; delete this line and try again",
                                   folder().string(), number));
    }
    earlier_[trial->id] = *trial;
  }
  if (workload.config.llm.enabled()) client_.emplace(workload.config.llm, folder());
}

const Trial* Session::Earlier(const std::string& id) const {
  const auto found = earlier_.find(id);
  return found == earlier_.end() ? nullptr : &found->second;
}

void Session::Record(const Trial& trial) {
  journal_.Append(ToLine(trial));
  Log(trial.passed() ? LogLevel::kInfo : LogLevel::kWarning,
      Printable(fmt::format("{} ({}{}{}): {}", trial.id, trial.origin,
                            trial.change.empty() ? "" : ": ", trial.change, OutcomeOf(trial))));
}

Trial Session::Settle(Trial trial) {
  if (const Trial* known = Earlier(trial.id)) return *known;
  if (!trial.refused()) trial.assessed = evaluator_.Evaluate(trial.source, folder() / trial.id);
  Record(trial);
  return trial;
}

Trial Session::SettleSeed() {
  Trial seed{.id = "gen_0", .origin = "seed", .source = workload_.seed};
  if (const Trial* known = Earlier(seed.id)) return *known;
  seed.assessed = evaluator_.Evaluate(seed.source, folder() / seed.id);
  if (!seed.passed()) evaluator_.ThrowRejected(workload_.seed_file(), seed.assessed);
  Record(seed);
  return seed;
}

llm::Answer Session::Ask(const std::string& key, const std::string& agent, const std::string& name,
                         llm::Fields fields, std::optional<double> temperature) {
  const llm::Prompts& prompts = client_->prompts();
  const Site& site = workload_.site;
  const std::optional<Nccl> nccl =
      workload_.Mentions("nccl") ? NcclIn(site.nccl_home) : std::nullopt;
  fields["workload"] = prompts.Render(
      "workload_context",
      {{"ranks", std::to_string(workload_.settings.ranks)},
       {"nodes", site.multi_node ? "several nodes" : "one node"},
       {"gpu", site.gpu_arch.empty() ? "none found" : site.gpu_arch},
       {"nccl", nccl && nccl->HasDeviceApi()
                    ? prompts.Render("workload_nccl", {{"version", nccl->VersionText()}})
                    : ""}});
  fields["diff_form"] = prompts.Render("workload_diff_form", {});
  llm::Answer answer = client_->Ask(
      {key, 0, agent, prompts.Render("workload_" + name, std::move(fields)), temperature});
  if (answer.status == llm::Answer::kInMailbox) throw Paused(client_->mailbox());
  if (answer.status == llm::Answer::kOverLimit) throw OverLimit();
  return answer;
}

std::string Session::WriteResults(const RunJson& fields) const {
  RunJson json = {{"format", kRunFormat},
                  {"command", "workload " + kind_},
                  {"workload", workload_.folder.filename().string()},
                  {"out", absolute(folder()).string()},
                  {"ranks", workload_.settings.ranks}};
  json.update(fields);
  json["llm"] = nullptr;
  if (client_) {
    const llm::Usage usage = TotalOf(client_->ledger().UsageOf(std::nullopt));
    json["llm"] = {{"model", client_->options().model},   {"requests", usage.requests},
                   {"input_tokens", usage.input_tokens},  {"output_tokens", usage.output_tokens},
                   {"tokens_estimated", usage.estimated}, {"dollars", OrNull(usage.dollars)}};
  }
  const std::string text = FormatRunJson(json);
  WriteFileAtomically(folder() / "results.json", text);
  return text;
}

RunJson SummaryOf(const Trial& trial) {
  RunJson tunables = RunJson::object();
  for (const Tunable& tunable : FindTunables({trial.source}, trial.id)) {
    tunables[tunable.name] = tunable.value();
  }
  return {{"id", trial.id},
          {"score", OrNull(trial.assessed.score)},
          {"time_ms", OrNull(trial.assessed.time_ms)},
          {"tunables", tunables}};
}

}  // namespace sce::workload
