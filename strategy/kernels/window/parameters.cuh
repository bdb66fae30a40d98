// What the scheduler tells the window skeletons. sliding.h explains the layout.
#pragma once

#include "strategy/device/parameters.cuh"

namespace sce::window {

SCE_PARAMETERS(WindowParameters) {
  SCE_EXTENT(kPlanes);
  SCE_PARAMETER(bool, kIsMax);
  SCE_PARAMETER(bool, kWeighted);
  SCE_PARAMETER(bool, kHasPrologue);  // Whether an input is more than a load.
  SCE_PARAMETER(int, kBlockThreads);
};

// The piece of an input row that a thread holds for its kTileColumns outputs.
SCE_PARAMETERS(SegmentParameters) {
  SCE_PARAMETER(int, kTileColumns);
  SCE_PARAMETER(int, kReadWidth);
  SCE_PARAMETER(int, kSegmentLead);
  SCE_PARAMETER(int, kSegmentLength);
};

SCE_PARAMETERS(EachOutputParameters) {
  SCE_PARAMETER(int, kSplit);  // The lanes that share an output's taps.
};

SCE_PARAMETERS(EachTileParameters) {
  SCE_PARAMETER(int, kWriteWidth);
  SCE_PARAMETER(int, kUnroll);  // Rows of the window that are loaded together.
  SCE_PARAMETER(bool, kShuffle);
};

SCE_PARAMETERS(ChannelStripParameters) {
  SCE_EXTENT(kImages);
  SCE_PARAMETER(int, kChannels);
  SCE_PARAMETER(bool, kIsMax);
  SCE_PARAMETER(bool, kWeighted);
  SCE_PARAMETER(int, kBlockThreads);
  SCE_PARAMETER(int, kLanes);  // The threads that share a strip.
  SCE_PARAMETER(int, kWidth);  // The channels of each.
  SCE_PARAMETER(int, kStripRows);
  SCE_PARAMETER(int, kStripColumns);
};

SCE_PARAMETERS(SlideParameters) {
  SCE_PARAMETER(bool, kIsLine);
  SCE_PARAMETER(int, kLanes);
  SCE_PARAMETER(int, kRowGroups);
  SCE_PARAMETER(int, kSliceGroups);
  SCE_PARAMETER(int, kBlockPlanes);
  SCE_PARAMETER(int64_t, kBlockColumns);
  SCE_PARAMETER(int64_t, kColumnTiles);
  SCE_PARAMETER(int64_t, kRowTiles);
  SCE_PARAMETER(int64_t, kSliceTiles);
  SCE_PARAMETER(int, kUnroll);  // Output slices in a step.
  SCE_PARAMETER(int, kSteps);
  SCE_PARAMETER(bool, kPrefetch);
  SCE_PARAMETER(int, kLookAhead);  // How many steps ahead L2 is asked for inputs.
  SCE_PARAMETER(bool, kLoadOverlapWithStep);
  SCE_PARAMETER(bool, kShuffle);
  SCE_PARAMETER(bool, kSeparable);
  SCE_PARAMETER(bool, kWholeRows);
  SCE_PARAMETER(int, kOriginAlignment);
  SCE_PARAMETER(int, kTileRows);
  SCE_PARAMETER(int, kWriteWidth);
};

// Of a source that fills shared memory.
SCE_PARAMETERS(FillParameters) {
  SCE_PARAMETER(int, kInputWidth);
  SCE_PARAMETER(int, kFillBatch);  // Loads that a thread has in flight.
};

SCE_PARAMETERS(HaloSourceParameters) {
  SCE_PARAMETER(int, kHaloSlices);
  SCE_PARAMETER(int, kHaloRows);
  SCE_PARAMETER(int, kHaloLead);
  SCE_PARAMETER(int, kHaloPitch);
};

SCE_PARAMETERS(PlanesSinkParameters) {
  SCE_PARAMETER(int, kSinkOffset);  // In shared memory, in bytes.
  SCE_PARAMETER(int, kOutputWidth);
};

SCE_PARAMETERS(ExchangeSinkParameters) {
  SCE_PARAMETER(int, kSinkOffset);
  SCE_PARAMETER(int, kExchangeLead);
  SCE_PARAMETER(int, kExchangePitch);
};

}  // namespace sce::window
