#include "run/run_request.h"

#include "rag/project.h"

namespace sce {

std::string RunRequest::ProjectOf(int problem) const {
  if (selection.suite.empty()) return ProjectId(config.project, selection.files.at(problem - 1));
  return ProjectId(config.project, selection.suite_dir.empty() ? "." : selection.suite_dir);
}

}  // namespace sce
