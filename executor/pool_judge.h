// The judge as seen through a pool of jobs.
#pragma once

#include <memory>

#include "executor/dispatcher.h"
#include "judge/judge.h"

namespace sce {

// Each job serves one request at a time, and different jobs serve theirs at once. `pool` and
// `dispatcher` must outlive the judge. It takes only candidate files that stand alone.
std::unique_ptr<Judge> MakePoolJudge(const Spool& spool, JobPool& pool, Dispatcher& dispatcher,
                                     int lane);

}  // namespace sce
