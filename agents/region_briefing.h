// What a language model is told about one region of a program.
#pragma once

#include "agents/candidate.h"
#include "agents/llm/prompts.h"
#include "agents/prophet.h"

namespace sce {

// The fields `problem`, `profile` and `kernel`. `parent` must have a native plan.
llm::Fields RegionFields(const Task& task, const Candidate& parent, const Cut& cut, size_t region,
                         const RegionAdvice& advice, const llm::Prompts& prompts);

}  // namespace sce
