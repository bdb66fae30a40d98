#include <fmt/core.h>

#include <memory>
#include <nlohmann/json.hpp>

#include "base/json_file.h"
#include "cli/command.h"
#include "experiments/ablate/findings.h"
#include "report/explain.h"
#include "report/run_report.h"

namespace sce {
namespace {

struct ReportArguments {
  std::filesystem::path run;
  std::filesystem::path out;
  bool explain = false;
  report::ExplainRequest explanation;
  bool json = false;
};

ExitCode ReportWith(const ReportArguments& arguments) {
  const std::filesystem::path& run = arguments.run;
  const report::ExplainRequest& explanation = arguments.explanation;
  if (!arguments.explain && (!explanation.problems.empty() || explanation.device != "auto" ||
                             !explanation.suite_dir.empty())) {
    throw InputError("--problems, --device and --suite-dir go with --explain; add it");
  }
  const bool ablation = !exists(run / "results.json") && exists(run / ablate::kRecordFile);
  std::filesystem::path page = arguments.out;
  if (page.empty()) page = run / (ablation ? "ablation.html" : report::kReportFile);
  if (page.extension() != ".html") {
    throw InputError(fmt::format("{}: --out must name a file that ends in .html", page.string()));
  }
  if (arguments.explain) report::Explain(run, explanation);
  if (ablation) {
    ablate::Publish(ablate::ReadRecord(run / ablate::kRecordFile), page);
  } else {
    report::WriteRunReport(run, page);
  }
  fmt::print("{}", arguments.json ? FormatRunJson({{"format", 1}, {"report", page.string()}})
                                  : page.string() + "\n");
  return ExitCode::kDone;
}

}  // namespace

void DeclareReportCommand(Command& sce) {
  auto arguments = std::make_shared<ReportArguments>();
  report::ExplainRequest& explanation = arguments->explanation;
  sce.Subcommand("report", "Show a run or an ablation as one HTML file that works offline",
                 "sce report runs/model\n"
                 "sce report runs/level1 --explain --problems 1,23")
      .RequiredOption("RUN", &arguments->run, "The folder of a run or an ablation")
      .Option("--out", &arguments->out, "The page; by default RUN/report.html")
      .Option("--explain", &arguments->explain,
              "Time each winner without each of its techniques, and diff its source")
      .Option("--problems", &explanation.problems, "Explain only these, such as 1,23,50-55")
      .Option("--device", &explanation.device, "Where to explain: auto, cuda:N, or cpu to estimate")
      .Option("--suite-dir", &explanation.suite_dir, "Where the run's KernelBench checkout is now")
      .Option("--json", &arguments->json, "Print the page's path as JSON")
      .Run([arguments] { return ReportWith(*arguments); });
}

}  // namespace sce
