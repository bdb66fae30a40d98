#include <fmt/core.h>

#include <memory>

#include "base/log.h"
#include "cli/command.h"
#include "experiments/paper/paper.h"

namespace sce {

void DeclarePaperCommand(Command& sce) {
  struct Arguments {
    std::filesystem::path run;
    std::filesystem::path out;
  };
  auto arguments = std::make_shared<Arguments>();
  sce.Subcommand("paper", "Set a measured run beside the figures of the cuPilot paper",
                 "sce paper paper_repro")
      .RequiredOption("RUN", &arguments->run, "A folder with results.json, and any ablation.json")
      .Option("--out", &arguments->out, "Folder for the tables and plots; by default RUN")
      .Run([arguments] {
        const std::filesystem::path out = arguments->out.empty() ? arguments->run : arguments->out;
        fmt::print("{}", report::WritePaperResults(arguments->run, out));
        LogInfo("wrote tables.md, problems.csv and plots.html to {}", out.string());
        return ExitCode::kDone;
      });
}

}  // namespace sce
