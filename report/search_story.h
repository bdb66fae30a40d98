// How one problem's search went, in the form that the page draws. Pure functions.
#pragma once

#include <span>

#include "base/json_file.h"

namespace sce::report {

// `row` is of results.json, and `journal` holds its problem's lines, if the journal is there.
//   candidates   id, step, origin, strategy, ms and, if it was rejected, stage, outcome and detail
//   steps        label and best_ms after each generation; after each epoch, without a journal
//   intensity    FLOPs a byte over the ridge's; zero with no contraction, and null if not known
RunJson SearchStory(const RunJson& row, std::span<const RunJson> journal, bool measured);

}  // namespace sce::report
