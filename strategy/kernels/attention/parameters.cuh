// What the scheduler tells the attention skeletons.
#pragma once

#include "strategy/device/parameters.cuh"

namespace sce::tensor {

SCE_PARAMETERS(SoftmaxParameters) {
  SCE_EXTENT(kQueries);
  SCE_EXTENT(kKeys);
  SCE_PARAMETER(int, kChunkKeys);
  SCE_PARAMETER(bool,
                kZeroMaskedRows);  // Whether scores that are all minus infinity give 0, or NaN.
};

SCE_PARAMETERS(OnlineAttentionParameters) {
  SCE_PARAMETER(int64_t, kBatch);
  // The output's rows and columns.
  SCE_PARAMETER(int64_t, kM);
  SCE_PARAMETER(int64_t, kN);
  SCE_PARAMETER(int, kDepth);
  SCE_PARAMETER(int, kSlice);  // The output's columns that a block keeps.
  SCE_PARAMETER(int, kSlots);
  // 1 if all batches share the operand.
  SCE_PARAMETER(int64_t, kQueryBatches);
  SCE_PARAMETER(int64_t, kKeyBatches);
  SCE_PARAMETER(int64_t, kValueBatches);
  SCE_PARAMETER(bool, kQueriesAlongK);
  SCE_PARAMETER(bool, kKeysAlongK);
  SCE_PARAMETER(bool, kValuesAlongK);
  SCE_PARAMETER(bool, kBFloat16);
  SCE_PARAMETER(int, kTerms);
  SCE_PARAMETER(bool, kFlush);  // Whether each chunk's sums are added in ordinary arithmetic.
  SCE_PARAMETER(bool, kSkipMasked);
  SCE_PARAMETER(int, kStoreWidth);
  SCE_PARAMETER(bool, kOnlyIfOutOfRange);
  SCE_PARAMETER(bool, kWgmma);
  SCE_PARAMETER(bool, kBulkCopy);
  SCE_PARAMETER(int, kConsumerGroups);
  SCE_PARAMETER(int, kConsumerRegisters);
  SCE_PARAMETER(int, kProducerRegisters);
  SCE_PARAMETER(int64_t, kGridBlocks);
  SCE_PARAMETER(int, kSharedBytes);
  SCE_PARAMETER_OR(bool, kHasSoftmax, true);
  SCE_PARAMETER_OR(bool, kWatchesWeights, false);  // Whether one may not fit float16.
  SCE_PARAMETER_OR(bool, kWatchesValues,
                   false);  // Whether args.out_of_range says that nothing may be skipped.
};

SCE_PARAMETERS(RunningSoftmaxParameters) {
  SCE_PARAMETER(int, kScoreWidth);
  SCE_PARAMETER(bool, kChunkTables);  // Whether tables give each tile's ChunkRange.
  SCE_EXTENT(kOpenChunks);            // Without them: the first so many need no mask on position.
  SCE_PARAMETER(bool, kBFloat16);
};

SCE_PARAMETERS(MaskScanParameters) {
  SCE_EXTENT(kQueries);
  SCE_EXTENT(kKeys);
  SCE_PARAMETER(int, kChunkKeys);
  // Both are 1 if all queries see the same keys.
  SCE_PARAMETER(int, kRows);
  SCE_EXTENT(kTiles);
  SCE_PARAMETER(int, kThreads);
};

// Where a scan of the mask has left each tile's ChunkRange in args.ranges.
SCE_PARAMETERS(ScannedRangeParameters) {
  SCE_PARAMETER_OR(int, kScannedHeads, 0);  // That share their ranges. Zero if there is no scan.
  SCE_PARAMETER_OR(int, kScannedRows, 1);   // Of a tile; 1 if all queries see the same keys.
};

// The shares of the output that the blocks of one tile make.
SCE_PARAMETERS(ShareParameters) {
  SCE_EXTENT(kBatch);
  SCE_PARAMETER(int, kValueDepth);
  SCE_PARAMETER(int, kSplits);
  SCE_PARAMETER(int, kStoreWidth);
};

SCE_PARAMETERS(SplitAttentionParameters) {
  SCE_PARAMETER(int, kDepth);
  SCE_PARAMETER(int, kRowWarps);
  SCE_PARAMETER(int, kKeyWarps);
  SCE_PARAMETER(int, kStages);
  // Otherwise they are computed on the way.
  SCE_PARAMETER(bool, kCopiesKeys);
  SCE_PARAMETER(bool, kCopiesValues);
  SCE_PARAMETER(bool, kScansMask);  // Whether a block first looks for the keys that it needs.
  SCE_EXTENT(kMaskRows);            // 1 if all queries see the same keys.
  SCE_PARAMETER(int, kSharedBytes);
};

SCE_PARAMETERS(MergeParameters) {
  SCE_PARAMETER(int, kThreads);
  SCE_PARAMETER(int, kMergeLanes);
};

SCE_PARAMETERS(OverlappedAttentionParameters) {
  SCE_EXTENT(kBatch);
  // The output's rows and columns.
  SCE_EXTENT(kM);
  SCE_PARAMETER(int, kN);
  SCE_PARAMETER(int, kDepth);
  SCE_PARAMETER(int, kValueColumns);  // kN, rounded up to what the instructions take.
  SCE_PARAMETER(int, kStages);
  SCE_PARAMETER(int, kQuerySlots);
  // From one row to the next, in values.
  SCE_EXTENT(kQueryStride);
  SCE_EXTENT(kKeyStride);
  SCE_EXTENT(kValueStride);
  // Above every result of the functor `starts`.
  SCE_PARAMETER(int, kQueryStarts);
  SCE_PARAMETER(int, kKeyStarts);
  SCE_PARAMETER(int, kValueStarts);
  SCE_EXTENT(kBandBatches);
  SCE_PARAMETER(bool, kTakesTurns);
  SCE_PARAMETER_OR(bool, kKeepsTotals, false);  // Whether there is the functor `write_total`.
  SCE_PARAMETER(int, kStoreWidth);
  SCE_EXTENT(kGridBlocks);
  SCE_PARAMETER(int, kSharedBytes);
};

// The keys are the rows here, so it takes SoftmaxParameters with queries and keys exchanged.
SCE_PARAMETERS(AttentionGradientParameters) {
  SCE_EXTENT(kBatch);
  SCE_EXTENT(kM);          // The keys.
  SCE_PARAMETER(int, kN);  // The depth of all operands.
  SCE_PARAMETER(int, kStages);
  SCE_PARAMETER(int, kTileSlots);
  // Which gradients are wanted.
  SCE_PARAMETER(bool, kOfQueries);
  SCE_PARAMETER(bool, kOfKeys);
  SCE_PARAMETER(bool, kOfValues);
  SCE_EXTENT(kBandBatches);
  SCE_PARAMETER(int, kStoreWidth);
  SCE_EXTENT(kGridBlocks);
  SCE_PARAMETER(int, kSharedBytes);
};

}  // namespace sce::tensor
