#include "report/diff.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/subprocess.h"

namespace sce::report {

std::string UnifiedDiff(std::string_view before, std::string_view after) {
  const TempDir folder("sce-diff");
  WriteFileAtomically(folder.path() / "before", before);
  WriteFileAtomically(folder.path() / "after", after);
  const ProcessResult diff =
      RunProcess({.argv = {"diff", "-a", "-u", "before", "after"}, .directory = folder.path()});
  if (diff.status.code > 1) throw EnvironmentError("diff failed: " + diff.error_output);
  return diff.output.substr(std::min(diff.output.find("@@"), diff.output.size()));
}

}  // namespace sce::report
