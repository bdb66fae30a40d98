#include <memory>

#include "cli/command.h"
#include "cli/run_options.h"
#include "run/earlier_run.h"
#include "run/machine.h"
#include "run/run_directory.h"

namespace sce {
namespace {

struct VerifyArguments {
  std::filesystem::path run;
  std::filesystem::path suite_dir;
  ConfigFlags flags;
  std::filesystem::path out;
  bool resume = false;
  bool json = false;
};

ExitCode VerifyWith(const VerifyArguments& arguments) {
  RunRequest request = VerificationOf(arguments.run);
  request.command = TypedCommand();
  if (!arguments.suite_dir.empty()) request.selection.suite_dir = arguments.suite_dir;
  arguments.flags.ApplyTo(request.config);
  Settle(request);

  std::filesystem::path out = arguments.out;
  if (out.empty() && arguments.resume) out = RunDirectory::Latest(arguments.run).value_or("");
  if (out.empty()) out = RunDirectory::CreateUnique(arguments.run / "verified");
  if (arguments.resume && RunDirectory::HoldsRun(out)) CheckResumable(request, out);
  return RunAndPrint(request, out, arguments.resume, arguments.json);
}

}  // namespace

void DeclareVerifyCommand(Command& sce) {
  auto arguments = std::make_shared<VerifyArguments>();
  Command& verify =
      sce.Subcommand("verify", "Judge and time the winners of an earlier run on a GPU",
                     "sce verify runs/model")
          .RequiredOption("RUN", &arguments->run, "The earlier run's folder; its files are kept")
          .Option("--suite-dir", &arguments->suite_dir, "Where its KernelBench checkout is now");
  arguments->flags.AddMachineOptions(verify);
  arguments->flags.ShowDefault("machine.device", "cuda:0");
  arguments->flags.ShowDefault("machine.project", "the run's");
  verify.Option("--out", &arguments->out, "Folder for the new results; by default RUN/verified")
      .Option("--resume", &arguments->resume, "Go on with a verification that was interrupted")
      .Option("--json", &arguments->json, "Print results.json instead of the table")
      .Run([arguments] { return VerifyWith(*arguments); });
}

}  // namespace sce
