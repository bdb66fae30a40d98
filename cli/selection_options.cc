#include "cli/selection_options.h"

namespace sce {

void AddSelectionOptions(Command& command, ProblemSelection& selection) {
  command.Option("--suite", &selection.suite, "A suite of problems, such as kernelbench-l1")
      .Option("--suite-dir", &selection.suite_dir, "Read the suite from a KernelBench checkout")
      .Option("--problems", &selection.problems, "Numbers in the suite, such as 1,23,50-55")
      .Option("--problem", &selection.files,
              "Files in KernelBench's format, or another benchmark's")
      .Option("--backward", &selection.backward,
              "For training: the file's forward and backward pass");
}

void CheckSelection(const ProblemSelection& selection) {
  if (selection.suite.empty() == selection.files.empty()) {
    throw InputError("give either --suite or --problem, as in: --suite kernelbench-l1");
  }
  if (selection.suite.empty() && !(selection.problems.empty() && selection.suite_dir.empty())) {
    throw InputError("--problems and --suite-dir go with --suite, not with --problem");
  }
}

}  // namespace sce
