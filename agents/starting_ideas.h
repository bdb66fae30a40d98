// What a search starts from: the catalogue's seeds and the history's.
#pragma once

#include <vector>

#include "agents/idea.h"
#include "agents/region_breeder.h"

namespace sce {

// From the two sources by turns, the likeliest first, for a first population of `seeds`.
// `retriever` may be null.
std::vector<Idea> StartingIdeas(const Task& task, int seeds, Translator& translator,
                                const Retriever* retriever, RegionBreeder& regions);

}  // namespace sce
