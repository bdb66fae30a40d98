// What the scheduler tells the scan skeletons.
#pragma once

#include "strategy/device/parameters.cuh"

namespace sce::scan {

SCE_PARAMETERS(ScanParameters) {
  // A row is (slab, column).
  SCE_EXTENT(kSlabs);
  SCE_EXTENT(kColumns);
  SCE_EXTENT(kLength);
  SCE_PARAMETER(int, kBlockThreads);
  SCE_PARAMETER(int, kWidth);
  SCE_PARAMETER(int, kBatch);  // Vectors loaded together.
};

// Of the form in which a team of threads takes a row tile by tile.
SCE_PARAMETERS(TeamParameters) {
  SCE_PARAMETER(int, kTeam);
  SCE_EXTENT(kTiles);            // In a row.
  SCE_PARAMETER(bool, kRagged);  // Whether a tile may reach past the row's last vector.
  SCE_PARAMETER(int, kMaxHead);  // Elements before the first vector.
  SCE_PARAMETER(int, kMaxTail);  // Elements after the last.
  SCE_PARAMETER(bool, kPrefetch);
  SCE_PARAMETER(bool, kLookBack);
  SCE_PARAMETER(bool, kInterleaveRows);
  SCE_PARAMETER(int, kStateBytes);
  // Places in shared memory, in bytes.
  SCE_PARAMETER(int, kCarryOffset);
  SCE_PARAMETER(int, kSlotsOffset);
};

}  // namespace sce::scan
