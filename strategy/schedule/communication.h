// The catalogue's techniques for programs that compute and communicate. No scheduler lowers them:
// a language model applies them to a workload.
#pragma once

#include <vector>

#include "strategy/schedule/technique.h"

namespace sce {

std::vector<TechniqueSpec> CommunicationTechniques();

}  // namespace sce
