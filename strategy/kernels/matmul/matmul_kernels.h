// The kernels that a matrix product is made of. The scheduler has made every choice already.
#pragma once

#include <optional>
#include <vector>

#include "strategy/kernels/matmul/matmul_operand.h"
#include "strategy/kernels/matmul/operand_maps.h"
#include "strategy/kernels/matmul/stream_k.h"
#include "strategy/kernels/matmul/tensor_cores.h"

namespace sce::tensor {

// A product, and where its sums go: `stores` have the split of k as a fourth coordinate.
struct MatmulJob {
  const ScheduleContext& context;
  const ContractRegion& product;
  int64_t splits;
  std::vector<Store> stores;
  double stored_bytes;
  OperandMaps maps;
};

// The tiles of a last wave that are shared, and the buffers through which their sums go.
struct SharedTiles {
  StreamK division;
  int partial_sums;
  int partial_flags;
};

struct TensorMatmulChoices {
  OperandFormat format;
  Roles roles;
  int64_t tile_m;
  int64_t tile_n;
  int64_t stages;
  bool gated = false;  // Half of tile_n is the gate's.
  bool ping_pong = false;
  bool rolled_epilogue = false;
  bool prefetch_epilogue = false;
  std::optional<SharedTiles> shared_tiles;
  int cluster_blocks = 1;
  int64_t band_tiles = 1;
  bool persistent = true;
  bool streaming_stores = false;
  bool skip_masked_tiles = false;
  bool direct_copy = false;  // Operands that are copyable are copied, and any other is packed.
  std::optional<int> tensor_maps;  // A buffer, for a direct copy in bulk.
  int64_t prefetch_panels = 0;
  int64_t promoted_rounds = 0;  // After so many, sums of FP8 products move to float32.
  std::optional<JobCounter> job_counter;
  std::optional<int> packed_a;  // Buffers.
  std::optional<int> packed_b;
  std::optional<int> out_of_range;
  bool only_if_out_of_range = false;
};

// Of the parts of a product's second operand.
double WeightBytes(const ContractRegion& product, const OperandMaps& maps);
// The tiles that teams of blocks take, and how many teams the chip holds at once.
Extent TeamTiles(const ContractRegion& product, const TensorMatmulChoices& choices);
int64_t ResidentTeams(const Target& target, const TensorMatmulChoices& choices);
// The bytes that one panel takes when packed, with all its parts.
int64_t PackedPanelBytes(const OperandFormat& format);
// The 16-bit values that an operand takes when packed.
Extent PackedElements(const MatmulOperand& operand, const OperandFormat& format);
// The functor `write`, over (batch, m, n, split).
Functor Writer(const MatmulJob& job, int width, bool streaming);
KernelPlan PackKernel(const MatmulJob& job, const TensorMatmulChoices& choices);
KernelPlan TensorMatmulKernel(const MatmulJob& job, const TensorMatmulChoices& choices);
// With `only_if`, it runs only when that flag buffer is set.
KernelPlan ScalarMatmulKernel(const MatmulJob& job, int64_t tile_m, int64_t tile_n, bool padded,
                              std::optional<int> only_if, bool tf32 = false);

// Tiles in row-major numbering: first those whose stores use the product, then the others.
struct TileOrder {
  std::vector<int32_t> tiles;
  int64_t live;
};
// Empty unless the stores mask out some tile whole, as taking a triangle does.
std::optional<TileOrder> MaskedTileOrder(const ContractRegion& product, int64_t tile_m,
                                         int64_t tile_n);

}  // namespace sce::tensor
