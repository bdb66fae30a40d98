#include <memory>

#include "cli/command.h"
#include "cli/run_options.h"
#include "cli/selection_options.h"
#include "run/earlier_run.h"
#include "run/machine.h"
#include "run/run_directory.h"
#include "run/strategy_file.h"

namespace sce {
namespace {

struct RunArguments {
  ProblemSelection selection;
  ConfigFlags flags;
  std::vector<std::filesystem::path> strategy_files;
  std::filesystem::path config_file;
  std::filesystem::path out;
  bool resume = false;
  bool json = false;
};

ExitCode RunWith(const RunArguments& arguments) {
  std::filesystem::path out = arguments.out;
  if (arguments.resume && out.empty()) {
    out = RunDirectory::Latest("runs").value_or("");
    if (out.empty()) throw InputError("no run below runs/ to resume; give its folder with --out");
  }
  const ProblemSelection selection = WithWorkloadsAsSuite(arguments.selection);
  const bool selects = !selection.suite.empty() || !selection.files.empty();
  // A run that was killed before it wrote anything begins again.
  const bool resuming = arguments.resume && (RunDirectory::HoldsRun(out) || !selects);

  RunRequest request = resuming ? RunDirectory::ReadRequest(out)
                                : RunRequest{.command = TypedCommand(), .config = DefaultConfig()};
  if (selects || !resuming) {
    request.selection = selection;
  } else if (!selection.problems.empty()) {
    request.selection.problems = selection.problems;
  }
  request.selection.frozen_weights |= selection.frozen_weights;
  CheckSelection(request.selection);
  if (!arguments.config_file.empty()) ApplyConfigFile(arguments.config_file, request.config);
  arguments.flags.ApplyTo(request.config);
  if (!arguments.strategy_files.empty()) request.strategies.clear();
  for (const std::filesystem::path& file : arguments.strategy_files) {
    for (ProgramGenes& genes : ReadStrategyFile(file)) {
      request.strategies.push_back({0, std::move(genes)});
    }
  }
  if (request.config.search.seeds == 0 && request.strategies.empty()) {
    throw InputError("with no seeds the first population is empty; add --strategy FILE");
  }
  Settle(request);
  if (resuming) CheckResumable(request, out);
  return RunAndPrint(request, out, arguments.resume, arguments.json);
}

}  // namespace

void DeclareRunCommand(Command& sce) {
  auto arguments = std::make_shared<RunArguments>();
  Command& run = sce.Subcommand("run", "Evolve a verified kernel for each problem",
                                "sce run --suite kernelbench-l1 --problems 19,23 --epochs 2\n"
                                "sce run --problem model.py --out runs/model\n"
                                "sce run --out runs/model --resume");
  AddSelectionOptions(run, arguments->selection);
  ConfigFlags& flags = arguments->flags;
  flags.AddOption<int>(run, "--epochs", "search.epochs", "Restarts from the best kernels");
  flags.AddSearchOptions(run);
  flags.AddSwitch(run, "--profile", "judge.profile", "true",
                  "Steer each epoch by Nsight Compute's profile of the elite");
  flags.AddSwitch(run, "--pytorch-regions", "search.pytorch_regions", "true",
                  "Let PyTorch run the regions that it is faster on");
  flags.AddSwitch(run, "--own-kernels", "search.pytorch_regions", "false",
                  "Undo --pytorch-regions");
  flags.AddMachineOptions(run);
  run.Option("--frozen-weights", &arguments->selection.frozen_weights,
             "Do the work on weights alone once, on a snapshot")
      .Option("--strategy", &arguments->strategy_files, "Files of strategies to try first")
      .Option("--config", &arguments->config_file, "A YAML file of settings; flags override it")
      .Option("--out", &arguments->out, "The run's folder; by default a new one below runs/")
      .Option("--resume", &arguments->resume, "Go on with the run in --out, or with the latest")
      .Option("--json", &arguments->json, "Print results.json instead of the table")
      .Run([arguments] { return RunWith(*arguments); });
}

}  // namespace sce
