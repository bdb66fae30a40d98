// Which techniques a run's matrix products use, beside the paper's table.
#pragma once

#include "base/json_file.h"
#include "report/document.h"

namespace sce::report {

// Counts what alignment credited to the verified winners of the matmul family.
Section MatmulTechniques(const RunJson& results, const RunJson& paper);

}  // namespace sce::report
