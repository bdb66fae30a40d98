// What the scheduler tells the attention skeletons.
#pragma once

#include "strategy/device/parameters.cuh"

namespace sce::tensor {

SCE_PARAMETERS(SoftmaxParameters) {
  SCE_PARAMETER(int64_t, kQueries);
  SCE_PARAMETER(int64_t, kKeys);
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
  SCE_PARAMETER_OR(bool, kWatchesValues,
                   false);  // Whether args.out_of_range says that nothing may be skipped.
};

}  // namespace sce::tensor
