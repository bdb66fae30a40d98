// Finds the convolutions whose input an exponential has made, such as a softmax.
#pragma once

#include "strategy/ir/program.h"

namespace sce {

// Sets ConvRegion::input_is_exponential. Factors, copies and pools keep a value exponential.
void MarkExponentialInputs(Program& program);

}  // namespace sce
