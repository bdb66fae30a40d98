// The judge as seen through a crew of jobs.
#pragma once

#include <memory>

#include "executor/dispatcher.h"
#include "kernelbench/judge.h"

namespace sce {

// Each job serves one request at a time, and different jobs serve theirs at once. `crew` and
// `dispatcher` must outlive the judge. It takes only candidate files that stand alone.
std::unique_ptr<Judge> MakeCrewJudge(const Spool& spool, Crew& crew, Dispatcher& dispatcher,
                                     int lane);

}  // namespace sce
