// Finds the regions of a kernel that PyTorch runs faster. PyTorch then runs the region's anchor,
// such as its product, and the pointwise work around that stays native.
#pragma once

#include <functional>
#include <optional>

#include "agents/population.h"
#include "agents/translator.h"

namespace sce {

inline constexpr std::string_view kDelegationOrigin = "delegation";

// Screens a draft without adding it to the population.
using ProbeFunction = std::function<pb::Evaluation(const Draft&)>;

bool DelegatesToPyTorch(const ProgramGenes& genes);

// `native` with those regions left to PyTorch that make the whole faster by more than `noise`, as
// measured. Empty if there are none.
std::optional<Draft> Delegate(const Task& task, Translator& translator,
                              const Population& population, const Candidate& native, double noise,
                              const ProbeFunction& probe);

}  // namespace sce
