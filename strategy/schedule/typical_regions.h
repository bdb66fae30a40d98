// A scheduler describes its techniques for a given region, so listing them all takes examples.
#pragma once

#include "strategy/ir/program.h"

namespace sce {

// One ordinary region of each kind that has a scheduler. They are unrelated to each other.
Program TypicalRegions();

}  // namespace sce
