// Packs a convolution's weights into the matrix that conv.cuh multiplies by: for every row tile,
// stage, step and block of 64 rows, two planes of 64 rows by 8 values. A row and a column that no
// tap connects, or that belong to different groups, meet in a zero.
#pragma once

#include "strategy/kernels/conv/conv_operands.cuh"

namespace sce::tensor {

// The tap that leads from an input offset to an output phase, or -1.
template <class Config, int kAxis>
SCE_DEVICE int tap_of(int offset, int phase) {
  const int reach = Config::padding(kAxis) + offset * Config::tap_per_offset(kAxis) +
                    phase * Config::tap_per_phase(kAxis);
  const int tap = reach / Config::dilation(kAxis);
  return reach >= 0 && reach % Config::dilation(kAxis) == 0 && tap < Config::kernel(kAxis) ? tap
                                                                                           : -1;
}

template <class Config>
SCE_DEVICE void read_weights(const typename Config::Args& args, int bundle, int matrix_row,
                             int stage, int chunk, float (&values)[8]) {
  constexpr bool kPools = ConvLayoutParameters<Config>::kPools;
  const int slab = matrix_row / 16;
  const int row = matrix_row % 16;
  const int slab_channel = kPools ? row % Config::kSlabChannels : row / Config::phases(2);
  const int output = slab % Config::kSlabsPerPhase * Config::kSlabChannels + slab_channel;
  const int row_phase = kPools ? row / Config::kSlabChannels : row % Config::phases(2);
  const int phase = kPools ? row_phase / Config::phases(2) : slab / Config::kSlabsPerPhase;
  if (slab >= Config::kSlabs || slab_channel >= Config::kSlabChannels ||
      output >= Config::kBundleOutputs || chunk >= Config::kChunks) {
    return;
  }
  const int tap_d = tap_of<Config, 0>(Config::chunk_depth_offset(chunk), phase / Config::phases(1));
  const int tap_h =
      tap_of<Config, 1>(Config::chunk_height_offset(chunk), phase % Config::phases(1));
  if (tap_d < 0 || tap_h < 0) return;
  SCE_UNROLL
  for (int i = 0; i < 8; i += kPlacesOfAValue<Config>) {
    const int value = Config::chunk_plane(chunk) * 8 + i;
    const int residue = value / Config::kStageChannels;
    const int input = stage * Config::kStageChannels + value % Config::kStageChannels;
    if (residue >= Config::kWidthResidues || input >= Config::kBundleInputs ||
        input / Config::kGroupInputs != output / Config::kGroupOutputs) {
      continue;
    }
    const int tap_w =
        tap_of<Config, 2>(Config::width_residue(residue) + Config::chunk_width_shift(chunk),
                          row_phase % Config::phases(2));
    if (tap_w < 0) continue;
    float weight[1];
    Config::read_weight(args, bundle * Config::kBundleOutputs + output,
                        input % Config::kGroupInputs / kPlacesOfAValue<Config>, tap_d, tap_h, tap_w,
                        weight);
    values[i] = weight[0];
  }
}

}  // namespace sce::tensor

namespace sce {

// One thread for each row of a plane; one block for each block of 64 rows in a step.
template <class Config>
SCE_DEVICE void pack_conv_weights(const typename Config::Args& args) {
  static_assert(kHasParameters<Config, tensor::ConvLayoutParameters, tensor::ConvWeightParameters>);
  const uint32_t unit = block_index();
  const int block = unit % Config::kRowBlocks;
  const int step = unit / Config::kRowBlocks % Config::kStageSteps;
  const int stage = unit / (Config::kRowBlocks * Config::kStageSteps) % Config::kStages;
  const int row_tile = unit / (Config::kRowBlocks * Config::kStageSteps * Config::kStages);
  const int row =
      (row_tile % Config::kRowTiles * Config::kRowBlocks + block) * 64 + thread_index() % 64;

  float values[8] = {};
  tensor::read_weights<Config>(args, row_tile / Config::kRowTiles, row, stage,
                               2 * step + thread_index() / 64, values);
  tensor::RangeWatch<Config::kCheckRange, true> watch;
  watch.observe(values);
  watch.conclude(args.out_of_range);
  auto* packed = reinterpret_cast<tensor::Packed<8>*>(args.packed_weights);
  ptx::store_global(packed + int64_t{unit} * 128 + thread_index(),
                    tensor::pack_plane<Config>(values));
}

}  // namespace sce
