// The techniques of matrix products. Convolution and attention are built on them.
#pragma once

#include <vector>

#include "strategy/schedule/genes.h"
#include "strategy/schedule/scheduler.h"

namespace sce::tensor {

inline constexpr struct BlockTileTechnique : Technique {
  TechniqueParameter m{this, "m"};
  TechniqueParameter n{this, "n"};
} kBlockTile = {
    {.name = "block_tile",
     .group = GeneGroup::kTiling,
     .relieves = Bound::kMemory,
     .summary = "Each block computes m by n sums in registers, from tiles in shared memory.",
     .required = true}};

inline constexpr Technique kPaddedTiles = {
    .name = "padded_tiles",
    .group = GeneGroup::kSharedLayout,
    .relieves = Bound::kLatency,
    .summary = "Pads the rows of shared tiles against bank conflicts.",
    .condition = "no tensor cores"};

inline constexpr Technique kSwizzledPanels = {
    .name = "swizzled_panels",
    .group = GeneGroup::kSharedLayout,
    .relieves = Bound::kLatency,
    .summary = "Stores operands with a 128-byte swizzle against bank conflicts.",
    .condition = "tensor cores"};

inline constexpr Technique kPackA = {
    .name = "pack_a",
    .group = GeneGroup::kLoading,
    .relieves = Bound::kCompute,
    .summary = "Converts the first operand once, in a pass of its own, not in every tile.",
    .condition = "tensor cores, and a packed operand not much larger than its source"};

inline constexpr Technique kPackB = {
    .name = "pack_b",
    .group = GeneGroup::kLoading,
    .relieves = Bound::kCompute,
    .summary = "Converts the second operand once, in a pass of its own, not in every tile.",
    .condition = "tensor cores, and a packed operand not much larger than its source"};

inline constexpr Technique kDirectCopy = {
    .name = "direct_copy",
    .group = GeneGroup::kLoading,
    .relieves = Bound::kCompute,
    .summary =
        "Copies operands from their source straight into shared memory: with bulk_copy "
        "through tensor maps, and else with cp.async.",
    .condition = "tensor cores, and an operand 16-bit and aligned in memory; another is packed",
    .ptx_evidence = R"(cp\.async\.(cg|bulk\.tensor))"};

inline constexpr struct PrefetchPanelsTechnique : Technique {
  TechniqueParameter ahead{this, "ahead"};
} kPrefetchPanels = {
    {.name = "prefetch_panels",
     .group = GeneGroup::kLoading,
     .relieves = Bound::kLatency,
     .summary = "Asks L2 for an operand a few panels of k before the loader converts them.",
     .condition = "tensor cores, and an operand that is not packed",
     .ptx_evidence = R"(prefetch\.global\.L2)"}};

inline constexpr Technique kPersistentTiles = {
    .name = "persistent_tiles",
    .group = GeneGroup::kWorkDistribution,
    .relieves = Bound::kLatency,
    .summary = "Keeps blocks resident, loading the next tile while the last is stored.",
    .condition = "tensor cores"};

inline constexpr struct BlockSwizzleTechnique : Technique {
  TechniqueParameter band{this, "band"};
} kBlockSwizzle = {
    {.name = "block_swizzle",
     .group = GeneGroup::kWorkDistribution,
     .relieves = Bound::kMemory,
     .summary = "Walks tiles in bands of a few rows, so that running blocks share operands in L2.",
     .condition = "tensor cores"}};

inline constexpr Technique kClusterPair = {
    .name = "cluster_pair",
    .group = GeneGroup::kWorkDistribution,
    .relieves = Bound::kMemory,
    .summary = "Two blocks of a cluster each fetch half of the second operand for both.",
    .condition = "tensor cores and bulk copies, on a chip with clusters",
    .ptx_evidence = "mapa"};

inline constexpr struct SplitKTechnique : Technique {
  TechniqueParameter ways{this, "ways"};
} kSplitK = {
    {.name = "split_k",
     .group = GeneGroup::kAlgorithm,
     .relieves = Bound::kLatency,
     .summary = "Spreads a long k over several blocks, and adds their sums in a second kernel.",
     .condition = "a small result that is not folded"}};

inline constexpr Technique kStreamK = {
    .name = "stream_k",
    .group = GeneGroup::kWorkDistribution,
    .relieves = Bound::kCompute,
    .summary =
        "The blocks that the last wave would leave idle take pieces of its tiles' k, and hand "
        "their sums over within the same kernel.",
    .condition = "tensor cores and persistent_tiles, and a last wave that is not full",
    .ptx_evidence = R"(ld\.acquire)"};

inline constexpr Technique kPingPong = {
    .name = "ping_pong",
    .group = GeneGroup::kWorkDistribution,
    .relieves = Bound::kCompute,
    .summary =
        "Consumers multiply in turn, so that one's epilogue or softmax hides behind another's "
        "products.",
    .condition = "wgmma; in attention, overlap_softmax",
    .ptx_evidence = R"(bar\.arrive)"};

inline constexpr Technique kRolledEpilogue = {
    .name = "rolled_epilogue",
    .group = GeneGroup::kTiling,
    .relieves = Bound::kLatency,
    .summary = "Keeps a costly epilogue in a loop, so that its code fits the instruction cache.",
    .condition = "tensor cores, and results that are stored"};

inline constexpr Technique kPrefetchEpilogue = {
    .name = "prefetch_epilogue",
    .group = GeneGroup::kLoading,
    .relieves = Bound::kLatency,
    .summary = "Loads a tile's residual or gate into registers before the tile is multiplied.",
    .condition = "rolled_epilogue, and a 16-bit operand of it as large as the result"};

inline constexpr Technique kWeightsInRegisters = {
    .name = "weights_in_registers",
    .group = GeneGroup::kAlgorithm,
    .relieves = Bound::kMemory,
    .summary =
        "Each warp reads 16 rows of the second operand straight into registers, and expands "
        "quantized ones there.",
    .condition = "tensor cores, up to 64 rows of 16 bits, and weights that lie along k",
    .ptx_evidence = R"(mma\.sync)"};

inline constexpr struct ResidentRowsTechnique : Technique {
  TechniqueParameter warps{this, "warps"};
  TechniqueParameter blocks{this, "blocks"};
  TechniqueParameter loads{this, "loads"};
} kResidentRows = {
    {.name = "resident_rows",
     .group = GeneGroup::kAlgorithm,
     .relieves = Bound::kMemory,
     .summary = "Keeps the first operand in shared memory. Up to `warps` warps in `blocks` blocks "
                "on each multiprocessor read the second straight into registers, `loads` vectors "
                "of each row ahead, and expand quantized weights there.",
     .condition = "tensor cores, up to 64 rows of 16 bits, and weights that lie along k",
     .ptx_evidence = R"(mma\.sync)"}};

inline constexpr Technique kSkipMaskedTiles = {
    .name = "skip_masked_tiles",
    .group = GeneGroup::kAlgorithm,
    .relieves = Bound::kCompute,
    .summary = "Does not multiply tiles whose sums an output mask throws away.",
    .condition = "tensor cores, and a mask that depends on position alone"};

inline constexpr Technique kTensorCores = {
    .name = "tensor_cores",
    .group = GeneGroup::kMathUnit,
    .relieves = Bound::kCompute,
    .summary = "Multiplies 16-bit operands on tensor cores, with mma.sync, into float32 sums.",
    .condition = "float32 or 16-bit operands, from sm_80 on",
    .ptx_evidence = R"(mma\.sync|wgmma\.mma_async)"};

inline constexpr Technique kWgmma = {
    .name = "wgmma",
    .group = GeneGroup::kMathUnit,
    .relieves = Bound::kCompute,
    .summary = "Uses asynchronous warpgroup instructions that read shared memory directly.",
    .condition = "tensor cores on sm_90",
    .ptx_evidence = R"(wgmma\.mma_async)"};

inline constexpr Technique kHalfOperands = {
    .name = "half_operands",
    .group = GeneGroup::kMathUnit,
    .relieves = Bound::kCompute,
    .summary =
        "Rounds operands to float16, as precise as TF32 at twice the rate; a wider "
        "kernel redoes the work if they leave its range.",
    .condition = "float32 on tensor cores in the tf32 class",
    .ptx_evidence = R"(cvt\.rn\.f16x2)"};

inline constexpr struct RaisedInputTechnique : Technique {
  TechniqueParameter bits{this, "bits"};
} kRaisedInput = {
    {.name = "raised_input",
     .group = GeneGroup::kMathUnit,
     .relieves = Bound::kCompute,
     .summary = "Multiplies the input by 2^bits before it is rounded to float16, and divides the "
                "sums again, so that small activations need no wide kernel.",
     .condition = "half_operands, and a first operand or a halo tile that the program computes"}};

inline constexpr struct ByteOperandsTechnique : Technique {
  TechniqueParameter promote{this, "promote"};
} kByteOperands = {
    {.name = "byte_operands",
     .group = GeneGroup::kMathUnit,
     .relieves = Bound::kCompute,
     .summary = "Multiplies FP8 or int8 operands as they are, at twice the rate. Sums of FP8 "
                "products move to float32 every so many times 128 steps of k, or with 0 never.",
     .condition = "8-bit operands that lie along k in aligned runs of 16; FP8 from sm_89 on",
     .ptx_evidence = R"(k32\.)"}};

inline constexpr struct Tf32OperandsTechnique : Technique {
  TechniqueParameter turned{this, "turned"};
} kTf32Operands = {
    {.name = "tf32_operands",
     .group = GeneGroup::kMathUnit,
     .relieves = Bound::kMemory,
     .summary =
         "Copies float32 operands as they are, and multiplies them as TF32, at half the rate of 16 "
         "bits. If the product is `turned`, a pair of blocks shares its first operand.",
     .condition = "sm_90, the tf32 class, and operands that lie along k in aligned runs of four",
     .ptx_evidence = R"(\.tf32)"}};

inline constexpr Technique kTf32Fragments = {
    .name = "tf32_fragments",
    .group = GeneGroup::kMathUnit,
    .relieves = Bound::kCompute,
    .summary =
        "Multiplies the tiles of the plain kernel as TF32, with no pipeline and no wide "
        "kernel. It suits many tiny products.",
    .condition = "sm_80, the tf32 class, a float32 matrix product, and no tensor_cores",
    .ptx_evidence = R"(m16n8k8\.row\.col\.f32\.tf32)"};

inline constexpr struct SplitProductsTechnique : Technique {
  TechniqueParameter terms{this, "terms"};
} kSplitProducts = {
    {.name = "split_products",
     .group = GeneGroup::kMathUnit,
     .relieves = Bound::kCompute,
     .summary = "Splits each float32 into bfloat16 parts and sums products of the parts, which "
                "keeps float32's range.",
     .condition = "float32 on tensor cores; in the tf32 class, a matrix product, or a convolution "
                  "of what the program computes",
     .ptx_evidence = R"(cvt\.rn\.bf16x2)"}};

inline constexpr struct WarpSpecializationTechnique : Technique {
  TechniqueParameter consumers{this, "consumers"};
  TechniqueParameter producers{this, "producers"};
} kWarpSpecialization = {
    {.name = "warp_specialization",
     .group = GeneGroup::kWorkDistribution,
     .relieves = Bound::kLatency,
     .summary = "Gives loading and multiplying to different warpgroups. With one consumer, two "
                "blocks share a multiprocessor, so one stores while the other multiplies.",
     .condition = "tensor cores",
     .ptx_evidence = "mbarrier"}};

inline constexpr Technique kDynamicTiles = {
    .name = "dynamic_tiles",
    .group = GeneGroup::kWorkDistribution,
    .relieves = Bound::kMemory,
    .summary =
        "Resident blocks draw their tiles from a counter, so that uneven tiles balance "
        "and the tiles in progress stay neighbours in memory.",
    .condition = "tensor cores and resident blocks, without clusters",
    .ptx_evidence = R"(atom\.\S*add)"};

inline constexpr struct MultiStageTechnique : Technique {
  TechniqueParameter stages{this, "stages"};
} kMultiStage = {
    {.name = "multi_stage",
     .group = GeneGroup::kLoading,
     .relieves = Bound::kLatency,
     .summary = "Keeps a ring of tiles in shared memory; two stages are double buffering.",
     .condition = "tensor cores"}};

inline constexpr Technique kAsyncCopy = {.name = "async_copy",
                                         .group = GeneGroup::kLoading,
                                         .relieves = Bound::kLatency,
                                         .summary = "Fetches packed operands with cp.async.",
                                         .condition = "tensor cores, without bulk_copy",
                                         .ptx_evidence = R"(cp\.async\.cg)"};

inline constexpr Technique kBulkCopy = {
    .name = "bulk_copy",
    .group = GeneGroup::kLoading,
    .relieves = Bound::kLatency,
    .summary = "Has the tensor memory accelerator (TMA) fetch packed operands.",
    .condition = "tensor cores, from sm_90 on",
    .ptx_evidence = R"(cp\.async\.bulk)"};

inline constexpr Technique kStreamingStores = {
    .name = "streaming_stores",
    .group = GeneGroup::kLoading,
    .relieves = Bound::kMemory,
    .summary = "Marks results as touched once, so that they do not push operands out of L2.",
    .condition = "tensor cores",
    .ptx_evidence = R"(st\.global\.cs)"};

// Those from tensor_cores on, which every kernel on tensor cores has.
std::vector<TechniqueSpec> TensorCoreTechniques(const ScheduleContext& context, DType operand_type);
// All of them.
std::vector<TechniqueSpec> ContractionTechniques(const ScheduleContext& context,
                                                 const ContractRegion& product);

}  // namespace sce::tensor
