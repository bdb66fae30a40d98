// Follows values from a file's loads to its stores, to see what it computes.
#pragma once

#include <span>

#include "rag/embedding.h"
#include "rag/source/functions.h"

namespace sce::source {

// Of all the functions together. Renaming anything in the file changes nothing.
Traits TraitsOfFunctions(std::span<const Function> functions);

// Drops the traits that are only steps of another, as the sums of a scan are.
Traits WithoutOverlaps(Traits traits);

}  // namespace sce::source
