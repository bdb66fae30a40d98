#include <fmt/core.h>

#include <memory>

#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"
#include "export/export.h"

namespace sce {

void DeclareExportCommand(Command& sce) {
  auto request = std::make_shared<ExportRequest>(ExportRequest{.format = "cuda"});
  sce.Subcommand("export", "Write a run's winners as files that need no sce",
                 "sce export runs/model\n"
                 "sce export runs/l1 --problems 23 --format operator --out my_package")
      .RequiredOption("RUN", &request->run, "The folder of an `sce run` or an `sce optimize`")
      .Option("--format", &request->format,
              "cuda (a .cu file and a header), modelnew, operator or solution")
      .Option("--problems", &request->problems, "Only these numbers, such as 1,23,50-55")
      .Option("--suite-dir", &request->suite_dir,
              "A KernelBench checkout, whose own Model classes to derive from")
      .Option("--out", &request->out, "The folder for the files; by default RUN/export")
      .Option("--cubins", &request->cubins,
              "Also write the compiled kernels, so that Python need not compile them")
      .Run([request] {
        const auto [files, refusals] = ExportRun(*request);
        for (const std::filesystem::path& file : files) fmt::print("{}\n", file.string());
        for (const std::string& refusal : refusals)
          LogWarning("not exported: {}", Printable(refusal));
        return refusals.empty() ? ExitCode::kDone : ExitCode::kFailed;
      });
}

}  // namespace sce
