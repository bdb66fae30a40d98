// Halves the intermediates that only tensor cores read, which round them to 11 bits anyway.
#pragma once

#include <set>
#include <string_view>

#include "strategy/ir/program.h"

namespace sce {

// The function that says whether a float16 intermediate stands for a value that it cannot hold.
inline constexpr std::string_view kIsEscape = "is_escape";

// Gives each float32 intermediate that is only ever a whole operand of a product or convolution a
// float16 twin. A value outside float16's normal range is NaN there, and goes to the float32
// buffer, so no range is lost. Only for the tf32 class. The operands of the anchors in `left_out`
// stay as they are. Returns whether there was such an intermediate.
bool HalveIntermediates(Program& program, const std::set<int>& left_out);

}  // namespace sce
