// What the scheduler tells the convolution's skeletons. conv_layout.h explains the words.
#pragma once

#include "strategy/device/parameters.cuh"

namespace sce::tensor {

// What the kernel that packs the weights and the one that multiplies agree on.
SCE_PARAMETERS(ConvLayoutParameters) {
  SCE_PARAMETER(bool, kBFloat16);
  SCE_PARAMETER(bool, kCheckRange);
  SCE_PARAMETER(int64_t, kBundles);
  SCE_PARAMETER(int, kBundleInputs);
  SCE_PARAMETER(int, kBundleOutputs);
  SCE_PARAMETER(int, kSlabs);
  SCE_PARAMETER(int, kSlabsPerPhase);
  SCE_PARAMETER(int, kSlabChannels);
  SCE_PARAMETER(int, kRowBlocks);
  SCE_PARAMETER(int, kRowTiles);
  SCE_PARAMETER(int, kStages);
  SCE_PARAMETER(int, kStageChannels);
  SCE_PARAMETER(int, kStageSteps);
  SCE_PARAMETER(int, kWidthResidues);
  SCE_PARAMETER_OR(bool, kPools, false);
  // A TF32 value has the place of two 16-bit ones, so the layout counts each input channel twice.
  SCE_PARAMETER_OR(bool, kInTf32, false);
};

SCE_PARAMETERS(ConvWeightParameters) {
  SCE_PARAMETER(int, kGroupInputs);
  SCE_PARAMETER(int, kGroupOutputs);
  SCE_PARAMETER(int, kChunks);
};

SCE_PARAMETERS(ConvParameters) {
  SCE_PARAMETER(int, kSites);
  SCE_PARAMETER(int, kSitePlanes);
  SCE_PARAMETER(int, kPlaneUnits);
  SCE_PARAMETER(int, kWidthPhases);
  SCE_PARAMETER(int, kRuns);
  SCE_PARAMETER(int, kRunLength);
  SCE_PARAMETER(int, kBatchSteps);
  SCE_PARAMETER(int, kInputSlots);
  SCE_PARAMETER(int, kWeightSlots);  // With one, the weights are resident.
  SCE_PARAMETER(int, kPlanesInFlight);
  SCE_PARAMETER(int, kItemsInFlight);
  SCE_PARAMETER(bool, kSkipEmptyRows);
  SCE_PARAMETER_OR(bool, kSkipBatches, false);
  SCE_PARAMETER_OR(bool, kEarlyValue, false);
  SCE_PARAMETER_OR(int, kRowReductions, 0);  // Over the channels of each position.
  SCE_PARAMETER_OR(bool, kDepthwise, false);
  SCE_PARAMETER(bool, kStoreRows);
  SCE_PARAMETER(bool, kAlignLines);
  SCE_EXTENT(kJobs);
  SCE_EXTENT(kGridBlocks);
  SCE_PARAMETER(int, kSharedBytes);
};

// Along the depth, the height and the width.
SCE_PARAMETERS(ConvAxisParameters) {
  SCE_PARAMETER(int64_t, kInputD);
  SCE_PARAMETER(int64_t, kInputH);
  SCE_PARAMETER(int64_t, kInputW);
  SCE_PARAMETER(int64_t, kOutputD);
  SCE_PARAMETER(int64_t, kOutputH);
  SCE_PARAMETER(int64_t, kOutputW);
  SCE_PARAMETER(int, kTileD);
  SCE_PARAMETER(int, kTileH);
  SCE_PARAMETER(int, kTileW);
  SCE_PARAMETER(int, kHaloD);
  SCE_PARAMETER(int, kHaloH);
  SCE_PARAMETER(int, kHaloW);
  SCE_PARAMETER(int64_t, kTilesD);
  SCE_PARAMETER(int64_t, kTilesH);
  SCE_PARAMETER(int64_t, kTilesW);
  SCE_PARAMETER_OR(int, kLeadD, 0);  // See GridAxis.
  SCE_PARAMETER_OR(int, kLeadH, 0);
  SCE_PARAMETER_OR(int, kLeadW, 0);
};

// What follows a depthwise sum can have so many values of its channel ready: a bias and a norm.
constexpr int kMostChannelTerms = 5;

// With kDepthwise: the window that makes the input, and the size of what it reads.
SCE_PARAMETERS(ConvDepthwiseParameters) {
  SCE_PARAMETER(int, kTapsH);
  SCE_PARAMETER(int, kTapsW);
  SCE_PARAMETER(int, kPaddingH);
  SCE_PARAMETER(int, kPaddingW);
  SCE_PARAMETER(int, kSourceH);
  SCE_PARAMETER(int, kSourceW);
  SCE_PARAMETER(int, kStripRows);
  SCE_PARAMETER(int, kChannelTerms);
};

// With kPools. The output's extents then count windows.
SCE_PARAMETERS(ConvPoolParameters) {
  SCE_PARAMETER(bool, kPoolIsSum);
  SCE_PARAMETER(int, kPoolD);  // A window, in grid positions.
  SCE_PARAMETER(int, kPoolH);
  SCE_PARAMETER(int, kPoolW);
  SCE_PARAMETER(int, kPartD);  // Of the tile, for each consumer.
  SCE_PARAMETER(int, kPartH);
};

SCE_PARAMETERS(ConvReductionParameters) {
  SCE_PARAMETER(bool,
                kFoldByChannel);  // Whether neither the slot nor the value depends on the position.
  SCE_PARAMETER(bool, kFoldAcrossChannels);  // Whether the slot does not depend on the channel.
  SCE_PARAMETER(int, kFoldLanes);            // Neighbouring lanes that may share a slot.
};

}  // namespace sce::tensor
