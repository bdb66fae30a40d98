#include <fmt/core.h>

#include <memory>

#include "base/log.h"
#include "cli/command.h"
#include "cli/run_options.h"
#include "cli/selection_options.h"
#include "experiments/ablate/ablate.h"
#include "experiments/ablate/findings.h"
#include "run/earlier_run.h"
#include "run/machine.h"
#include "run/run_directory.h"

namespace sce {
namespace {

constexpr int kDefaultRepeats = 5;
constexpr int kMostRepeats = 1000;
constexpr int kLongestSearch = 100000;

struct AblateArguments {
  ProblemSelection selection;
  ConfigFlags flags;
  std::optional<std::string> arms;
  std::optional<int> repeats;
  std::optional<int> long_search;
  std::filesystem::path config_file;
  std::filesystem::path out;
  bool resume = false;
  bool json = false;
};

ablate::Request NewAblation() {
  ablate::Request request{.run = {.command = TypedCommand(), .config = DefaultConfig()},
                          .repeats = kDefaultRepeats};
  for (const ablate::Arm& arm : ablate::Arms()) request.arms.emplace_back(arm.name);
  return request;
}

ablate::Request EarlierAblation(const std::filesystem::path& folder) {
  const ablate::Record record = ablate::ReadRecord(folder / ablate::kRecordFile);
  return {RunDirectory::ReadRequest(folder), record.arms, static_cast<int>(record.seeds.size()),
          record.starter_history, record.long_evaluations};
}

void CheckAblation(const ablate::Request& request) {
  const Config& config = request.run.config;
  if (request.repeats < 2 || request.repeats > kMostRepeats) {
    throw InputError(fmt::format(
        "--repeats must be from 2 to {}, since intervals need several seeds", kMostRepeats));
  }
  if (!config.search.roofline || !config.search.rag) {
    throw InputError("the arms switch roofline guidance and RAG off; choose them with --arms");
  }
  if (config.profile) throw InputError("an ablation runs no profiler; set judge.profile to false");
  if (ablate::Checkpoints(config).front() == 0) {
    throw InputError("with no seeds the first population is empty; give --seeds 1 or more");
  }
  const int budget = ablate::Checkpoints(config).back();
  if (request.long_evaluations != 0 &&
      (request.long_evaluations <= budget || request.long_evaluations > kLongestSearch)) {
    throw InputError(fmt::format("--long-search must be from {} to {}, since each arm has {}",
                                 budget + 1, kLongestSearch, budget));
  }
}

ExitCode AblateWith(const AblateArguments& arguments) {
  if (arguments.resume && arguments.out.empty()) {
    throw InputError("--resume needs the ablation's folder; give it with --out");
  }
  const bool selects = !arguments.selection.suite.empty() || !arguments.selection.files.empty();
  const bool resuming = arguments.resume && (RunDirectory::HoldsRun(arguments.out) || !selects);
  ablate::Request request = resuming ? EarlierAblation(arguments.out) : NewAblation();
  if (selects || !resuming) request.run.selection = WithWorkloadsAsSuite(arguments.selection);
  CheckSelection(request.run.selection);
  Config& config = request.run.config;
  if (!arguments.config_file.empty()) ApplyConfigFile(arguments.config_file, config);
  arguments.flags.ApplyTo(config);
  if (!resuming) request.starter_history = config.history == "auto";
  if (arguments.arms) request.arms = ablate::ParseArms(*arguments.arms);
  request.repeats = arguments.repeats.value_or(request.repeats);
  request.long_evaluations = arguments.long_search.value_or(request.long_evaluations);
  CheckAblation(request);
  Settle(request.run);
  if (resuming) CheckResumable(request.run, arguments.out);

  const ablate::Outcome outcome = ablate::Ablate(request, arguments.out, resuming);
  const std::filesystem::path page = outcome.folder / "ablation.html";
  const ablate::Findings findings = ablate::Publish(outcome.record, page);
  fmt::print("{}", arguments.json ? findings.json : findings.table);
  LogInfo("plot and CSV: {} and ablation.csv", page.string());
  return outcome.code;
}

}  // namespace

void DeclareAblateCommand(Command& sce) {
  auto arguments = std::make_shared<AblateArguments>();
  Command& ablate = sce.Subcommand(
      "ablate", "Compare the search with parts of it switched off, and with random search",
      "sce ablate --suite kernelbench-l1 --problems 10,40,88 --out runs/ablation\n"
      "sce ablate --problem model.py --arms no_rag,random --repeats 10\n"
      "sce ablate --out runs/ablation --resume");
  AddSelectionOptions(ablate, arguments->selection);
  ablate
      .Option("--arms", &arguments->arms,
              "Of no_roofline, no_rag, no_crossover and random, to run beside full; by default all")
      .Option("--repeats", &arguments->repeats, "Seeds for each arm and problem; by default 5")
      .Option("--long-search", &arguments->long_search,
              "Evaluations of one more search for each problem, to find the best known kernel");
  ConfigFlags& flags = arguments->flags;
  flags.AddOption<int>(ablate, "--epochs", "search.epochs", "Restarts from the best kernels");
  flags.AddSearchOptions(ablate);
  std::erase_if(ablate.options, [](const OptionSpec& option) {
    return option.name == "--no-roofline" || option.name == "--no-rag";  // The arms do that.
  });
  flags.AddOption<std::string>(ablate, "--device", "machine.device", "auto, cpu or cuda:N");
  flags.AddOption<std::string>(ablate, "--history", "machine.history",
                               "A history to read in place of the starter history");
  flags.AddOption<int>(ablate, "--jobs", "machine.jobs", "Compilers at once");
  flags.AddOption<int>(ablate, "--concurrent-searches", "machine.concurrent_problems",
                       "Searches at once; by default twice the jobs");
  flags.AddOption<double>(ablate, "--time-limit", "machine.time_limit_s",
                          "Seconds after which to leave the rest for --resume");
  ablate.Option("--config", &arguments->config_file, "A YAML file of settings; flags override it")
      .Option("--out", &arguments->out, "Its folder; by default a new one below runs/ablations")
      .Option("--resume", &arguments->resume, "Go on with the ablation in --out")
      .Option("--json", &arguments->json, "Print the figures as JSON instead of tables")
      .Run([arguments] { return AblateWith(*arguments); });
}

}  // namespace sce
