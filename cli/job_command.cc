#include <memory>

#include "cli/command.h"
#include "executor/job.h"

namespace sce {

void DeclareJobCommand(Command& sce) {
  auto arguments = std::make_shared<std::pair<std::filesystem::path, std::string>>();
  sce.Subcommand("job", "Judge kernels for a run's executor", "sce job runs/model/executor 4711")
      .Hide()
      .RequiredOption("FOLDER", &arguments->first, "The executor's folder in the run")
      .RequiredOption("ID", &arguments->second, "The job's id")
      .Run([arguments] {
        RunJob(Spool(arguments->first), arguments->second);
        return ExitCode::kDone;
      });
}

}  // namespace sce
