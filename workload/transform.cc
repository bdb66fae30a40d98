#include "workload/transform.h"

#include <nlohmann/json.hpp>

#include "agents/search_loop.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/suggest.h"
#include "base/text.h"
#include "workload/collectives.h"
#include "workload/harness.h"
#include "workload/nccl.h"
#include "workload/tunables.h"

namespace sce::workload {
namespace {

Transport ChooseTransport(const std::string& name, const Site& site) {
  const std::vector<std::string> names = {"auto", "lsa", "gin"};
  if (std::ranges::count(names, name) == 0) {
    throw InputError("--to: " + UnknownNameMessage("transport", name, names));
  }
  if (name == "lsa" && site.multi_node) {
    LogWarning(
        "LSA reaches only GPUs that can load from each other, and this site has several nodes");
  }
  return name == "gin" || (name == "auto" && site.multi_node) ? Transport::kGin : Transport::kLsa;
}

void CheckTransformable(const Workload& workload) {
  if (workload.extension() != ".cu" || FindHostCalls(workload.seed).empty()) {
    throw InputError(workload.seed_file().string() +
                     ": nothing to transform; that takes a .cu file whose host code calls an NCCL "
                     "collective, ncclSend or ncclRecv");
  }
  if (!workload.config.llm.enabled()) {
    throw InputError("the transform needs a language model; add --llm PROVIDER/MODEL");
  }
  const std::optional<Nccl> nccl = NcclIn(workload.site.nccl_home);
  if (nccl && nccl->HasDeviceApi()) return;
  throw EnvironmentError(fmt::format(
      "the device API needs NCCL 2.28.9 or newer, and the site has {}; install one, say with `pip "
      "install nvidia-nccl-cu13`, and set nccl_home in the site file",
      nccl ? nccl->VersionText() + " in " + workload.site.nccl_home : "none"));
}

class Transformer {
 public:
  Transformer(Session& session, Transport transport)
      : session_(session), workload_(session.workload()), transport_(transport) {}

  const char* transport_name() const { return transport_ == Transport::kGin ? "GIN" : "LSA"; }

  // Asks until a version passes. Each try after the first sees the last, and what was wrong.
  Trial RunStage(Stage stage, const Trial& start) {
    const std::string name = stage == Stage::kSetUp ? "setup" : "communication";
    std::string base = WithoutMarkers(start.source);
    std::string fault = "Nothing: this is the first try.";
    const auto next = [&](int number, const std::string& parent) {
      return Trial{.id = fmt::format("{}_{}_{}", ToLower(transport_name()), name, number),
                   .origin = name,
                   .parents = {parent}};
    };
    Trial trial = next(1, start.id);
    const auto evaluate = [&] {
      if (session_.Earlier(trial.id) == nullptr) Write(stage, base, fault, trial);
      trial = session_.Settle(trial);
    };
    EvaluateAndRepair(evaluate, [&](int attempt) {
      if (trial.passed() || attempt > workload_.config.llm.repair_tries) return false;
      if (!trial.refused()) base = WithoutMarkers(trial.source);
      fault = trial.refused() ? "Your last reply was not used, because " + trial.assessed.error
                              : "The program above failed: " + trial.assessed.feedback;
      trial = next(attempt + 1, trial.id);
      return true;
    });
    if (trial.passed()) return trial;
    throw Error(ExitCode::kFailed,
                fmt::format("the {} stage did not pass, so the seed stays as it is; {} has each "
                            "try. Raise llm.repair_tries and add --resume, or use another model",
                            name, session_.folder().string()));
  }

 private:
  // Sets the trial's source, or why it has none.
  void Write(Stage stage, const std::string& base, const std::string& fault, Trial& trial) {
    std::string calls;
    for (const HostCall& call : FindHostCalls(base)) {
      calls += fmt::format("- {} at line {}\n", call.name, call.line);
    }
    const llm::Answer answer = session_.Ask(
        trial.id, "translator", trial.origin,
        {{"program", base}, {"calls", calls}, {"transport", transport_name()}, {"fault", fault}});
    const auto read = answer.status == llm::Answer::kFailed
                          ? llm::Unusable{"no reply: " + answer.text}
                          : llm::ReadSource(answer.text, base, "main");
    if (const auto* unusable = std::get_if<llm::Unusable>(&read)) {
      trial.assessed.error = unusable->why;
      return;
    }
    const std::string text = WithoutMarkers(std::get<std::string>(read));
    trial.assessed.error =
        FaultOfStage(stage, transport_, workload_.seed, text, workload_.settings);
    if (!trial.assessed.error.empty()) return;
    try {
      // Marked before it is evaluated, so that what passes is what is delivered.
      const MarkedProgram marked = FindBlocks(
          stage == Stage::kSetUp ? text : PlaceMarkers(text, workload_.settings), "the reply");
      FindTunables(marked, "the reply");
      if (std::ssize(marked.text) > kMostProgramBytes) throw InputError("it is larger than 1 MiB");
      trial.source = marked.text;
    } catch (const InputError& error) {
      trial.assessed.error = error.what();
    }
  }

  Session& session_;
  const Workload& workload_;
  const Transport transport_;
};

// Returns where the old one went.
std::filesystem::path ReplaceSeed(const Workload& workload, const std::string& source) {
  std::filesystem::path old = workload.seed_file().replace_extension(".host.cu");
  const std::string bytes = ReadFile(workload.seed_file());
  if (exists(old) && ReadFile(old) != bytes) old.replace_extension(Digest(bytes) + ".cu");
  WriteFileAtomically(old, bytes);
  WriteFileAtomically(workload.seed_file(), source);
  return old;
}

}  // namespace

Printed Transform(Workload workload, const std::string& transport, const SessionPlace& place) {
  const Transport chosen = ChooseTransport(ToLower(transport), workload.site);
  CheckTransformable(workload);
  workload.uses_device_api = true;
  Session session(workload, "transform", place);
  Transformer transformer(session, chosen);
  const Trial host = session.SettleSeed();
  const Trial set_up = transformer.RunStage(Stage::kSetUp, host);
  const Trial device = transformer.RunStage(Stage::kCommunication, set_up);

  const std::filesystem::path old = ReplaceSeed(workload, device.source);
  const size_t blocks = FindBlocks(device.source, device.id).blocks.size();
  if (blocks == 0) LogWarning("no code lies apart from the harness; place the markers yourself");
  RunJson calls = RunJson::array();
  for (const HostCall& call : FindHostCalls(workload.seed)) {
    calls.push_back({{"name", call.name}, {"line", call.line}});
  }
  return {fmt::format("host calls     {}\nset-up         {}\n{} on the GPU {}\n"
                      "{} is now the transformed program, with {} evolve block{}\n"
                      "{} is the old one; compare them before you trust the result\n",
                      OutcomeOf(host), OutcomeOf(set_up), transformer.transport_name(),
                      OutcomeOf(device), workload.seed_file().string(), blocks,
                      blocks == 1 ? "" : "s", old.string()),
          session.WriteResults({{"transport", ToLower(transformer.transport_name())},
                                {"nccl", NcclIn(workload.site.nccl_home)->VersionText()},
                                {"host_calls", calls},
                                {"seed", SummaryOf(host)},
                                {"setup", SummaryOf(set_up)},
                                {"communication", SummaryOf(device)},
                                {"blocks", blocks},
                                {"program", workload.seed_file().string()},
                                {"old_program", old.string()}})};
}

}  // namespace sce::workload
