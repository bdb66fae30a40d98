// What the scheduler tells the row skeleton. layout.h explains the words.
#pragma once

#include "strategy/device/parameters.cuh"

namespace sce::row {

// How the blocks that share a row meet.
enum Spread : int { kOneBlock, kCluster, kGrid, kSplit };

SCE_PARAMETERS(RowParameters) {
  // A row is (slab, column), and an element of it (run, position).
  SCE_EXTENT(kSlabs);
  SCE_EXTENT(kColumns);
  SCE_EXTENT(kRuns);
  SCE_EXTENT(kPositions);
  SCE_PARAMETER(bool, kColumnForm);
  SCE_PARAMETER(int, kWidth);
  SCE_PARAMETER(bool, kPeel);
  SCE_PARAMETER(int, kBlockThreads);
  SCE_PARAMETER(int, kTeam);
  SCE_PARAMETER(int, kWarpMembers);
  SCE_PARAMETER(Spread, kSpread);
  SCE_EXTENT(kTiles);              // Groups of rows that fill a block.
  SCE_PARAMETER(int64_t, kParts);  // The blocks that share a row.
  SCE_PARAMETER(int, kBatch);      // Items loaded together.
  SCE_PARAMETER(int, kRegisterSteps);
  SCE_PARAMETER(int, kSharedSteps);
  SCE_PARAMETER(bool, kAsyncCopy);
  SCE_EXTENT(kStreamedSteps);
  SCE_PARAMETER(int64_t, kSureSteps);  // Those in which every thread has an item.
  SCE_PARAMETER(int, kPassCount);
  SCE_PARAMETER(bool, kStoresElements);
  SCE_PARAMETER(bool, kReverseSweeps);
  SCE_PARAMETER(bool, kReverseBlocks);
  SCE_PARAMETER(bool, kInterleaveRows);
  SCE_PARAMETER(int, kStateBytes);
  SCE_PARAMETER(int, kExchangeRows);
  // Places in shared memory, in bytes.
  SCE_PARAMETER(int, kExchangeOffset);
  SCE_PARAMETER(int, kInboxOffset);
  SCE_PARAMETER(int, kHeldOffset);
  SCE_PARAMETER(int, kHeldEnd);
};

}  // namespace sce::row
