// `sce workload transform`: has a language model turn a seed's host-side NCCL calls into
// device-initiated code, in two stages that each must pass the evaluator.
#pragma once

#include <string>

#include "workload/session.h"

namespace sce::workload {

// `transport` is "lsa", "gin", or "auto": GIN across nodes, else LSA. On success the result, with
// its markers, becomes the seed, and the old seed is kept beside it. Else the seed stays, and this
// throws Error; it also throws as Session does.
Printed Transform(Workload workload, const std::string& transport, const SessionPlace& place);

}  // namespace sce::workload
