#include "strategy/schedule/communication.h"

namespace sce {

std::vector<TechniqueSpec> CommunicationTechniques() {
  return {
      {.name = "fused_persistent_kernel",
       .group = GeneGroup::kFusion,
       .relieves = Bound::kLatency,
       .summary = "One kernel stays resident and sends each tile as soon as it has computed it, so "
                  "no launch and no return to the host lies between the two.",
       .condition = "communication is device-initiated, and all blocks that wait fit the GPU",
       .parameters = {{"blocks_per_sm", {1, 2, 4}}}},
      {.name = "stream_overlap",
       .group = GeneGroup::kWorkDistribution,
       .relieves = Bound::kLatency,
       .summary = "The data is cut into chunks. One stream moves a chunk while another computes "
                  "the next, and events order the two.",
       .condition = "the work runs on a GPU, and its chunks do not depend on each other",
       .parameters = {{"chunks", {2, 4, 8, 16}}}},
      {.name = "split_put_wait",
       .group = GeneGroup::kLoading,
       .relieves = Bound::kLatency,
       .summary = "A transfer starts as soon as its data exists and is awaited only where its "
                  "result is first read, with other work in between.",
       .condition = "some work needs nothing from the peers",
       .parameters = {{"puts_in_flight", {1, 2, 4, 8}}}},
  };
}

}  // namespace sce
