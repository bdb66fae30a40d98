// How a C function takes the sizes that vary, as size0, size1 and so on.
#pragma once

#include <string>

#include "strategy/ir/graph.h"

namespace sce {

// All are empty if no size varies. Each item of a list is followed by a comma and a space.
struct SizeParameters {
  explicit SizeParameters(const SizeRanges& ranges);

  std::string declared;
  std::string passed;
  std::string reals;        // Statements that give each float64 argument's bits their name.
  std::string whole;        // The list of all once that is done.
  std::string condition;    // Under which the kernels take them.
  std::string description;  // Lines of a comment.
};

}  // namespace sce
