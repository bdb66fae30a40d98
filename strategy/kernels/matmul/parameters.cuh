// What the scheduler tells the skeletons of products. Convolution and attention share some groups.
#pragma once

#include "strategy/device/parameters.cuh"

namespace sce::tensor {

SCE_PARAMETERS(ProductParameters) {
  SCE_EXTENT(kBatch);
  SCE_EXTENT(kM);
  SCE_EXTENT(kN);
  SCE_EXTENT(kK);
  // Whether neighbours in memory are neighbours in k.
  SCE_PARAMETER(bool, kAAlongK);
  SCE_PARAMETER(bool, kBAlongK);
};

// Of operands that do not have 16 bits, and that tensor cores take byte for byte as they lie.
enum ByteType : int { kNotBytes, kE4M3, kE5M2, kInt8, kTf32 };

// How operands become 16-bit panels.
SCE_PARAMETERS(PanelParameters) {
  SCE_PARAMETER(int, kAWidth);
  SCE_PARAMETER(int, kBWidth);
  // 1 if all batches share the operand.
  SCE_EXTENT(kABatches);
  SCE_EXTENT(kBBatches);
  SCE_PARAMETER(bool, kPackA);
  SCE_PARAMETER(bool, kPackB);
  SCE_PARAMETER(bool, kBFloat16);
  SCE_PARAMETER(int, kTerms);  // Products of parts that stand for one product.
  SCE_PARAMETER(bool, kCheckRange);
  SCE_PARAMETER_OR(ByteType, kBytesOfA, kNotBytes);
  SCE_PARAMETER_OR(ByteType, kBytesOfB, kNotBytes);
};

SCE_PARAMETERS(PackParameters) {
  SCE_EXTENT(kAPanels);
  SCE_EXTENT(kPanels);
  SCE_PARAMETER(bool, kOnlyIfOutOfRange);
  SCE_EXTENT(kGridBlocks);
  SCE_PARAMETER_OR(bool, kCheckFinite, false);
};

// The warpgroups of a block.
SCE_PARAMETERS(RoleParameters) {
  SCE_PARAMETER(bool, kWgmma);
  SCE_PARAMETER(bool, kBulkCopy);
  SCE_PARAMETER(int, kConsumerGroups);
  SCE_PARAMETER(int, kProducerGroups);
  // Of each thread, after they have moved from producers to consumers. Zero if they do not move.
  SCE_PARAMETER(int, kConsumerRegisters);
  SCE_PARAMETER(int, kProducerRegisters);
};

SCE_PARAMETERS(QueueParameters) {
  SCE_PARAMETER(
      int,
      kJobCounter);  // Its place in args.job_counters. With zero, jobs go round the blocks in turn.
};

// The writer of a rolled epilogue takes the sum, an operand, and this many values of the column.
constexpr int kMostColumnValues = 4;

SCE_PARAMETERS(TiledProductParameters) {
  SCE_PARAMETER(int, kTileM);
  SCE_PARAMETER(int, kTileN);
  SCE_PARAMETER(int, kStages);
  SCE_PARAMETER(int, kSplits);
  SCE_PARAMETER(int, kClusterBlocks);
  SCE_PARAMETER(int, kBandTiles);
  SCE_EXTENT(kLiveTiles);  // Those that no mask throws away.
  SCE_PARAMETER(int, kPanelsInFlight);
  SCE_PARAMETER(int, kRoundsPerFlush);
  SCE_PARAMETER(int, kStoreWidth);
  SCE_PARAMETER(bool, kOnlyIfOutOfRange);
  SCE_EXTENT(kGridBlocks);
  SCE_PARAMETER(int, kSharedBytes);
  SCE_PARAMETER(bool, kPrefetchA);
  SCE_PARAMETER(bool, kPrefetchB);
  SCE_PARAMETER(int, kPrefetchPanels);
  SCE_PARAMETER(bool, kDirectCopy);
  // Whether a copied operand is zero where the functor inside_a or inside_b does not hold.
  SCE_PARAMETER_OR(bool, kPaddedA, false);
  SCE_PARAMETER_OR(bool, kPaddedB, false);
  // Whether each consumer has tiles of its own, and they multiply in turn.
  SCE_PARAMETER_OR(bool, kPingPong, false);
  SCE_PARAMETER_OR(bool, kRolledEpilogue, false);
  // Whether that loads an operand, at the functor offset_e, when a tile begins.
  SCE_PARAMETER_OR(bool, kPrefetchEpilogue, false);
  // How many of the results of the functor of_column it uses.
  SCE_PARAMETER_OR(int, kColumnValues, 0);
};

// Of a second operand in parts (operand_maps.h). The tables part_offset, part_columns,
// part_line_bytes and part_batch_bytes describe them, and args.part0 and so on are their buffers.
SCE_PARAMETERS(SiblingParameters) {
  SCE_PARAMETER_OR(int, kParts, 1);
  SCE_PARAMETER_OR(bool, kGated, false);
};

SCE_PARAMETERS(IndirectParameters) {
  // If the functor pick gives each batch its second operand, among how many.
  SCE_PARAMETER_OR(int, kPickedAmong, 0);
  // Whether it also says at which row its first operand begins.
  SCE_PARAMETER_OR(bool, kPicksRows, false);
  // Whether each round's sums are multiplied by the functors scale_a and scale_b.
  SCE_PARAMETER_OR(bool, kBlockScaled, false);
};

// Without them, no tile is shared.
SCE_PARAMETERS(StreamKParameters) {
  SCE_PARAMETER_OR(int, kLastTiles, 0);
  SCE_PARAMETER_OR(int, kPieces, 0);
  SCE_PARAMETER_OR(int, kPiecePanels, 0);
};

// If the first operand is copied in patches (operand_maps.h), each lies where the functor patch_a
// says. The tables image_extent, image_box and image_step describe their source.
SCE_PARAMETERS(PatchParameters) {
  SCE_PARAMETER_OR(int, kChannels, 0);
  SCE_PARAMETER_OR(int64_t, kImageOffset, 0);
  SCE_PARAMETER_OR(int64_t, kPixelBytes, 0);
  SCE_PARAMETER_OR(int64_t, kRowBytes, 0);
  SCE_PARAMETER_OR(int64_t, kImageBytes, 0);
};

// Of the first operand's tensor map: the images, or the rows that data picks among.
SCE_PARAMETERS(LineCountParameters) { SCE_EXTENT(kLines); };

// The strides of operands that are copied through tensor maps.
SCE_PARAMETERS(TensorMapParameters) {
  SCE_EXTENT(kALineBytes);
  SCE_EXTENT(kABatchBytes);
  SCE_EXTENT(kBLineBytes);
  SCE_EXTENT(kBBatchBytes);
};

SCE_PARAMETERS(FewRowsParameters) {
  SCE_EXTENT(kM);
  SCE_PARAMETER(int64_t, kN);
  SCE_PARAMETER(int64_t, kK);
  SCE_PARAMETER(int, kTileN);
  SCE_PARAMETER(int, kSplits);
  SCE_PARAMETER(int, kChunk);  // The steps of k in a stage of the ring.
  SCE_PARAMETER(int, kStages);
  SCE_PARAMETER(int, kSharedBytes);
  SCE_PARAMETER_OR(bool, kWeightsInRing, false);
};

SCE_PARAMETERS(WeightRunParameters) {
  SCE_PARAMETER(int, kRun);          // The weights that a lane reads at once.
  SCE_PARAMETER(int, kStoredInRun);  // The elements of their source that hold them.
  SCE_PARAMETER(bool, kExpands);     // Otherwise those elements are the weights.
  SCE_PARAMETER(int, kParts);        // The product's own weights, and its siblings'.
  SCE_PARAMETER(bool, kBFloat16);
};

SCE_PARAMETERS(ResidentRowsParameters) {
  SCE_EXTENT(kM);
  SCE_PARAMETER(int64_t, kN);
  SCE_PARAMETER(int64_t, kK);
  SCE_PARAMETER(int, kSplits);
  SCE_PARAMETER(int, kRowWarps);
  SCE_PARAMETER(int, kDepthWarps);
  SCE_PARAMETER(int, kSteps);           // The runs of each row of weights in a lane's chunk.
  SCE_PARAMETER(int, kResidentChunks);  // How much of k shared memory holds at a time.
  SCE_PARAMETER(bool, kGated);
  SCE_PARAMETER(int, kSharedBytes);
};

// Of weights that quantized_weights.h has recognized. The table first_bit says where each lies, and
// the functor scales_b gives a run's zero point, scale and shift.
SCE_PARAMETERS(QuantizedParameters) {
  SCE_PARAMETER_OR(int, kBits, 0);
  SCE_PARAMETER_OR(int, kWholeZero, 0);
  SCE_PARAMETER_OR(bool, kHasZero, false);
  SCE_PARAMETER_OR(bool, kIsScaled, false);
  // Whether each eight weights come in the order of the table `order`.
  SCE_PARAMETER_OR(bool, kReorders, false);
};

SCE_PARAMETERS(ScalarProductParameters) {
  SCE_PARAMETER(int, kTileM);
  SCE_PARAMETER(int, kTileN);
  SCE_PARAMETER(int, kPadding);
  SCE_PARAMETER(int, kSplits);
  SCE_PARAMETER(bool, kOnlyIfOutOfRange);
  SCE_EXTENT(kGridBlocks);
  SCE_PARAMETER(int, kSharedBytes);
  SCE_PARAMETER_OR(bool, kTf32, false);  // See tf32_fragments.cuh.
};

// The reduction in a contraction's epilogue.
enum Fold : int { kNoFold, kFoldSum, kFoldMax, kFoldMoments };

SCE_PARAMETERS(EpilogueParameters) {
  SCE_PARAMETER(bool, kWrites);  // Whether any result is stored as it is.
  SCE_PARAMETER(Fold, kFold);
};

// The reduction's buffer is kFoldWays equal parts.
SCE_PARAMETERS(SlotParameters) {
  SCE_PARAMETER(int, kFoldWays);
  SCE_PARAMETER(int64_t, kFoldWayElements);
};

SCE_PARAMETERS(ProductReductionParameters) {
  SCE_PARAMETER(int, kFoldColumns);  // Neighbours that are merged before they go to memory.
};

}  // namespace sce::tensor
