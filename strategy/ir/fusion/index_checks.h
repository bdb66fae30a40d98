// Where an index check may run. Every index must be checked, and nothing else may be taken for one.
#pragma once

#include <vector>

#include "strategy/ir/fusion/materialize.h"

namespace sce::lowering {

// Stores each lookup whose readers might not evaluate all of it, as a slice or a mask would not.
void KeepPartlyReadLookups(const Pipeline& pipeline, std::vector<Placement>& placements);

// Whether an index that `expr` checks comes from a skeleton's result. The lanes that pad a tile
// have results too, and so has a first attempt in float16 that another kernel redoes.
bool ChecksAResult(const Expr& expr);

}  // namespace sce::lowering
