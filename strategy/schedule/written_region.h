// Regions whose kernels a language model wrote.
#pragma once

#include <string>

#include "strategy/schedule/scheduler.h"

namespace sce {

// Work that runs once is not worth it, and a model's kernel is for one size.
bool CanBeWritten(const Program& program, size_t region);

// The refusal says what is wrong with the source, for the model to read.
Resolution ResolveWritten(const Program& program, size_t region, const std::string& source,
                          const Target& target);

}  // namespace sce
