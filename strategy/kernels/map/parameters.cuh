// What the scheduler tells the pointwise skeletons.
#pragma once

#include "strategy/device/parameters.cuh"

namespace sce::map {

SCE_PARAMETERS(TileParameters) {
  SCE_PARAMETER(int, kThreads);
  SCE_EXTENT(kTiles);
  SCE_PARAMETER(bool, kPersistent);  // Whether a block loops over tiles.
  SCE_PARAMETER(bool, kBackwards);
};

SCE_PARAMETERS(FlatParameters) {
  SCE_EXTENT(kElements);
  SCE_PARAMETER(int, kWidth);
  SCE_PARAMETER(int, kUnroll);
};

SCE_PARAMETERS(TransposeParameters) {
  SCE_EXTENT(kRows);
  SCE_EXTENT(kColumns);
  SCE_PARAMETER(int, kTileRows);
  SCE_PARAMETER(int, kTileColumns);
  SCE_PARAMETER(int, kLoadWidth);
  SCE_PARAMETER(int, kStoreWidth);
};

}  // namespace sce::map
