// Columns of a matrix whose width is odd start at another alignment in every line. Several lines
// side by side are aligned again, so they are reduced as one wide line, and their results merged.
#pragma once

#include <cstdint>
#include <vector>

#include "strategy/ir/program.h"

namespace sce::row {

// How many lines can be taken together; none if the region has another form, or is aligned as it
// is.
std::vector<int64_t> LineCountsOf(const RowRegion& region);

struct WideLines {
  RowRegion wide;   // Writes one partial result for each of the lines that are taken together.
  RowRegion merge;  // Has the original's stores.
};

// `lines` is one of LineCountsOf(region). The partial results' buffers are appended to `buffers`.
WideLines WidenLines(const RowRegion& region, int64_t lines, std::vector<Buffer>& buffers);

}  // namespace sce::row
