#include "cli/run_options.h"

#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <type_traits>

#include "report/run_report.h"
#include "run/run.h"

namespace sce {
namespace {

// A run is whole on disk at every moment and its children die with it, so there is nothing to tidy.
// An executor holds the signal back until it has cancelled its jobs.
extern "C" void OnRunInterrupted(int signal) {
  constexpr std::string_view kHint = "\ninterrupted; the same command with --resume goes on\n";
  [[maybe_unused]] const ssize_t ignored = ::write(STDERR_FILENO, kHint.data(), kHint.size());
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

void ConfigFlags::AddSwitch(Command& command, const std::string& name, const std::string& key,
                            const std::string& value, const std::string& help) {
  flags_.push_back({name, key, false, value});
  command.Option(name, &std::get<bool>(flags_.back().given), help);
}

void ConfigFlags::AddSearchOptions(Command& command) {
  AddOption<int>(command, "--generations", "search.generations", "Generations in each epoch");
  AddOption<int>(command, "--population", "search.population", "Children in each generation");
  AddOption<int>(command, "--seeds", "search.seeds", "Size of the first population");
  AddOption<uint64_t>(command, "--seed", "search.seed", "Seed of the search's choices");
  AddOption<int>(command, "--workers", "team.workers",
                 "Search each problem with a team of this many; 0 only on a plateau");
  AddSwitch(command, "--no-roofline", "search.roofline", "false", "Give no roofline guidance");
  AddSwitch(command, "--no-rag", "search.rag", "false", "Read nothing from the history");
  AddOption<std::string>(command, "--precision", "judge.precision", "torch, strict or tf32");
  AddOption<std::string>(command, "--target", "machine.target",
                         "The GPU to compile for when there is none, such as a100");
  AddOption<std::string>(command, "--llm", "llm.model",
                         "PROVIDER/MODEL of a language model for the agents");
  AddOption<std::string>(command, "--llm-url", "llm.url", "Where that provider listens");
  AddSwitch(command, "--llm-only", "llm.only", "true", "Breed no native children");
  AddOption<std::string>(command, "--llm-crossover", "llm.crossover", "strategy or code");
  AddOption<std::string>(command, "--llm-language", "llm.language", "cuda or triton");
  AddSwitch(command, "--share-history", "llm.share_history", "true",
            "Show the model other projects' code, names and ideas too");
  AddOption<uint64_t>(command, "--max-tokens", "llm.max_tokens",
                      "Ask the models nothing more after this many; 0 is no limit");
  AddOption<double>(command, "--max-dollars", "llm.max_dollars",
                    "The same in dollars; needs llm.prices");
}

void ConfigFlags::AddMachineOptions(Command& command) {
  if (command.name != "optimize") {  // Its judge also builds and profiles the user's files.
    AddOption<std::string>(command, "--executor", "machine.executor",
                           "local, on every GPU that --device allows, or slurm");
    AddOption<int>(command, "--slurm-jobs", "slurm.jobs", "Jobs at once, each with one GPU");
  }
  AddOption<std::string>(command, "--device", "machine.device", "auto, cpu, cuda:N or cuda:N,M");
  AddOption<std::string>(command, "--history", "machine.history", "The history's folder");
  AddOption<std::string>(command, "--project", "machine.project",
                         "A name for the project that the new records belong to");
  AddOption<int>(command, "--jobs", "machine.jobs", "Compilers at once; 0 is one for each core");
  AddOption<int>(command, "--concurrent-problems", "machine.concurrent_problems",
                 "Problems searched at once; 0 goes by --jobs");
  AddOption<double>(command, "--time-limit", "machine.time_limit_s",
                    "Seconds after which to end with the best so far; 0 is no limit");
  AddSwitch(command, "--no-baselines", "judge.baselines", "false", "Do not time PyTorch");
  AddSwitch(command, "--teeth", "judge.teeth", "true",
            "Check that the judge rejects damaged copies of each winner");
}

std::string ConfigFlags::DefaultText(const std::string& key) const {
  const auto own = own_defaults_.find(key);
  return own != own_defaults_.end() ? own->second : ConfigValue(DefaultConfig(), key);
}

void ConfigFlags::ApplyTo(Config& config) const {
  for (const Flag& flag : flags_) {
    std::visit(
        [&]<typename Given>(const Given& given) {
          if (!given) return;
          if constexpr (std::is_same_v<Given, bool>) {
            SetConfigValue(flag.key, flag.switched_value, flag.name, config);
          } else {
            SetConfigValue(flag.key, fmt::format("{}", *given), flag.name, config);
          }
        },
        flag.given);
  }
}

ExitCode RunAndPrint(const RunRequest& request, const std::filesystem::path& out, bool resume,
                     bool json) {
  std::signal(SIGINT, OnRunInterrupted);
  const RunOutcome outcome = Run(request, out, resume);
  fmt::print("{}", json ? outcome.json : outcome.table);
  report::LeaveRunReport(outcome.folder);
  return outcome.code;
}

std::vector<std::string> TypedCommand() {
  std::vector<std::string> words;
  std::ifstream arguments("/proc/self/cmdline");
  for (std::string word; std::getline(arguments, word, '\0');) {
    words.push_back(words.empty() ? "sce" : word);
  }
  return words;
}

}  // namespace sce
