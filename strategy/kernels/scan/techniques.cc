#include "strategy/kernels/scan/techniques.h"

#include "strategy/kernels/scan/problem.h"

namespace sce::scan {

std::vector<TechniqueSpec> Techniques(const ScheduleContext& context) {
  const Problem problem = MakeProblem(context, /*columns=*/false);
  const row::Access* leader = row::AlignmentLeader(problem.accesses, kPosition);
  const bool columns =
      row::ContiguousBytes(MakeProblem(context, /*columns=*/true).accesses, kColumn) > 0;
  const bool ragged = leader != nullptr && !row::IsAligned(*leader, kPosition, problem.Length(), 8);
  return {
      Offer(kScanTile, {kScanTile.threads.Among(Doublings(64, 1024)),
                        kScanTile.threads_per_row.Among(Doublings(1, 1024))}),
      OfferIf(columns, row::kColumnForm),
      row::OfferVectorAccess(),
      OfferIf(ragged, row::kPeelRows),
      row::OfferLoadsInFlight(),
      Offer(row::kStreamingAccess),
      Offer(kPrefetchTile),
      Offer(kLookBack),
      OfferIf(problem.Rows() > 1, kInterleaveRows),
  };
}

}  // namespace sce::scan
