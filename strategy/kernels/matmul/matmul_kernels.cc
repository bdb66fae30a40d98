#include "strategy/kernels/matmul/matmul_kernels.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "strategy/codegen/spelling.h"
#include "strategy/kernels/matmul/epilogue.h"
#include "strategy/kernels/matmul/index_arithmetic.h"
#include "strategy/kernels/matmul/operand_sources.h"
#include "strategy/kernels/matmul/parameters.cuh"

namespace sce::tensor {
namespace {

Functor Reader(const char* name, const MatmulOperand& operand, bool vectors) {
  const int var = operand.along_k ? kDepthVar : kRowVar;
  return {.name = name,
          .extents = operand.extents,
          .vector_var = var,
          .width = vectors ? VectorWidth(operand.extents[var]) : 1,
          .results = {operand.value}};
}

// Gives the loader of operand `side` its source's addresses, if it prefetches or copies. Returns
// whether it prefetches.
bool AddLoader(const std::string& side, const MatmulOperand& operand, bool packed,
               const TensorMatmulChoices& choices, KernelPlan& kernel) {
  const bool addressed = !packed && (choices.direct_copy || choices.prefetch_panels > 0) &&
                         operand.source && !operand.source->args[0]->uses_data;
  if (!addressed) return false;
  kernel.functors.push_back(
      {.name = "offset_" + side, .extents = operand.extents, .results = {operand.source->args[0]}});
  if (choices.direct_copy && operand.inside->op != Op::kConst) {
    kernel.functors.push_back(
        {.name = "inside_" + side, .extents = operand.extents, .results = {operand.inside}});
  }
  kernel.bindings.push_back({"source_" + side, operand.source->id});
  return !choices.direct_copy;
}

// What every kernel here knows about the operands.
KernelPlan OperandKernel(const char* header, const char* skeleton, const MatmulOperand& a,
                         const MatmulOperand& b, bool vectors) {
  KernelPlan kernel{.header = header,
                    .skeleton = skeleton,
                    .functors = {Reader("read_a", a, vectors), Reader("read_b", b, vectors)}};
  AddParameters(kernel, ProductParameters{.kBatch = a.extents[0],
                                          .kM = a.extents[kRowVar],
                                          .kN = b.extents[kRowVar],
                                          .kK = a.extents[kDepthVar],
                                          .kAAlongK = a.along_k,
                                          .kBAlongK = b.along_k});
  return kernel;
}

KernelPlan PanelKernel(const char* header, const char* skeleton, const MatmulOperand& a,
                       const MatmulOperand& b, const TensorMatmulChoices& choices) {
  KernelPlan kernel = OperandKernel(header, skeleton, a, b, true);
  const auto bytes_of = [&](const MatmulOperand& operand) {
    if (!choices.format.bytes) return kNotBytes;
    if (operand.source_type == DType::kF32) return kTf32;
    return operand.source_type == DType::kI8     ? kInt8
           : operand.source_type == DType::kE4M3 ? kE4M3
                                                 : kE5M2;
  };
  AddParameters(kernel, PanelParameters{.kAWidth = kernel.functors[0].width,
                                        .kBWidth = kernel.functors[1].width,
                                        .kABatches = a.batches,
                                        .kBBatches = b.batches,
                                        .kPackA = choices.packed_a.has_value(),
                                        .kPackB = choices.packed_b.has_value(),
                                        .kBFloat16 = choices.format.bfloat16,
                                        .kTerms = choices.format.terms,
                                        .kCheckRange = choices.format.check_range,
                                        .kBytesOfA = bytes_of(a),
                                        .kBytesOfB = bytes_of(b)});
  if (choices.packed_a) kernel.bindings.push_back({"packed_a", *choices.packed_a});
  if (choices.packed_b) kernel.bindings.push_back({"packed_b", *choices.packed_b});
  if (choices.out_of_range) kernel.bindings.push_back({"out_of_range", *choices.out_of_range});
  return kernel;
}

double PackedBytes(const MatmulOperand& operand, const OperandFormat& format) {
  return 2.0 * static_cast<double>(PackedElements(operand, format));
}

WorkEstimate TensorMatmulWork(const MatmulJob& job, const MatmulOperand& a, const MatmulOperand& b,
                              const TensorMatmulChoices& choices, Extent live_tiles) {
  const auto depth = static_cast<double>(RoundUp(job.product.k, kPanelSide) * choices.format.terms);
  const auto tiles = static_cast<double>(live_tiles * choices.cluster_blocks * job.product.batch);
  WorkEstimate work{
      .dram_bytes = job.stored_bytes,
      .l2_bytes = job.stored_bytes,
      .scalar_ops = job.stored_bytes / 2,
      .tensor_flops = 2 * tiles * depth * static_cast<double>(choices.tile_m * choices.tile_n),
      .bytes_in_flight_per_thread = 128};
  const auto count = [&](const MatmulOperand& operand, bool packed, int64_t rows) {
    const double values = tiles * depth * static_cast<double>(rows);
    work.dram_bytes += packed ? PackedBytes(operand, choices.format) : operand.bytes;
    work.l2_bytes += values * (packed ? 2 : SizeOf(job.product.operand_type));
    if (!packed && !choices.direct_copy) work.scalar_ops += values * (operand.ops_per_value + 6);
  };
  if (!job.maps.parts.empty()) work.dram_bytes += WeightBytes(job.product, job.maps) - b.bytes;
  count(a, choices.packed_a.has_value(), choices.tile_m);
  count(b, choices.packed_b.has_value(), choices.tile_n / choices.cluster_blocks);
  if (choices.format.bytes) work.tensor_flops *= SizeOf(a.source_type) / 2.0;
  // mma.sync takes its operands through registers, and reaches about half of wgmma's rate here.
  if (!choices.roles.wgmma && job.context.target.HasWgmma()) work.tensor_flops *= 2;
  return work;
}

}  // namespace

double WeightBytes(const ContractRegion& product, const OperandMaps& maps) {
  const Extent columns = maps.gated ? 2 * product.n : product.n;
  return 2.0 * static_cast<double>((UsesVar(product.b, 0) ? product.batch : Extent(1)) * columns *
                                   product.k);
}

Extent TeamTiles(const ContractRegion& product, const TensorMatmulChoices& choices) {
  return product.batch * CeilDiv(product.m, choices.tile_m * choices.cluster_blocks) *
         CeilDiv(product.n, choices.tile_n / (choices.gated ? 2 : 1));
}

int64_t ResidentTeams(const Target& target, const TensorMatmulChoices& choices) {
  return target.multiprocessors * choices.roles.BlocksPerSm() / choices.cluster_blocks;
}

int64_t PackedPanelBytes(const OperandFormat& format) {
  return (format.terms == 1 ? 1 : format.terms == 3 ? 3 : 4) * kPanelBytes;
}

Extent PackedElements(const MatmulOperand& operand, const OperandFormat& format) {
  return operand.panels * PackedPanelBytes(format) / 2;
}

Functor Writer(const MatmulJob& job, int width, bool streaming) {
  return {.name = "write",
          .extents = {job.product.batch, job.product.m, job.product.n, job.splits},
          .vector_var = 2,
          .width = width,
          .inputs = {job.product.a->type},
          .stores = PlainStores(job.stores),
          .streaming = streaming};
}

KernelPlan PackKernel(const MatmulJob& job, const TensorMatmulChoices& choices) {
  const MatmulOperand a(job.context, job.product, true);
  const MatmulOperand b(job.context, job.product, false);
  KernelPlan kernel = PanelKernel("matmul/matmul_panels.cuh", "pack_operands", a, b, choices);
  kernel.threads = 64;
  kernel.min_blocks_per_sm = 8;
  kernel.blocks = 0;
  for (const auto& [operand, packed] : {std::pair{&a, choices.packed_a}, {&b, choices.packed_b}}) {
    if (!packed) continue;
    kernel.blocks += operand->panels;
    kernel.work.dram_bytes += operand->bytes + PackedBytes(*operand, choices.format);
    kernel.work.scalar_ops +=
        PackedBytes(*operand, choices.format) / 2 * (operand->ops_per_value + 6);
  }
  kernel.work.l2_bytes = kernel.work.dram_bytes;
  kernel.work.bytes_in_flight_per_thread = 256;
  const Extent panels = kernel.blocks;
  if (choices.only_if_out_of_range) {
    // It almost always returns at once, so it must not have many blocks to start.
    kernel.blocks = Lesser(kernel.blocks, 4 * job.context.target.multiprocessors);
    kernel.work = {};
  }
  AddParameters(kernel, PackParameters{.kAPanels = choices.packed_a ? a.panels : Extent(),
                                       .kPanels = panels,
                                       .kOnlyIfOutOfRange = choices.only_if_out_of_range,
                                       .kGridBlocks = kernel.blocks,
                                       .kCheckFinite = choices.format.check_finite});
  return kernel;
}

KernelPlan TensorMatmulKernel(const MatmulJob& job, const TensorMatmulChoices& choices) {
  const ContractRegion& product = job.product;
  const MatmulOperand a(job.context, product, true);
  const MatmulOperand b(job.context, product, false);
  const Roles& roles = choices.roles;
  KernelPlan kernel = PanelKernel("matmul/matmul.cuh", "tensor_matmul", a, b, choices);
  roles.ApplyTo(kernel);
  AddJobQueue(choices.job_counter, kernel);
  const bool prefetches_a = AddLoader("a", a, choices.packed_a.has_value(), choices, kernel);
  const bool prefetches_b = AddLoader("b", b, choices.packed_b.has_value(), choices, kernel);
  AddOperandSources(job, a, b, choices, kernel);
  const bool converts_a = !choices.packed_a && !choices.direct_copy;
  const bool converts_b = !choices.packed_b && !choices.direct_copy;
  Functor writer =
      Writer(job, StoreWidth(job.context, product, job.stores), choices.streaming_stores);
  const int column_values =
      choices.rolled_epilogue
          ? RollEpilogue(job.context, product, choices.prefetch_epilogue, writer, kernel)
          : 0;
  kernel.functors.push_back(std::move(writer));

  const int64_t team_m = choices.tile_m * choices.cluster_blocks;
  const Extent tiles = TeamTiles(product, choices) / product.batch;
  Extent live_tiles = tiles;
  if (choices.skip_masked_tiles) {
    if (auto order = MaskedTileOrder(product, team_m, choices.tile_n)) {
      live_tiles = order->live;
      kernel.tables.push_back({"tile_order", std::move(order->tiles)});
    }
  }
  Extent teams = tiles * job.splits * product.batch;
  if (choices.persistent) teams = Lesser(teams, ResidentTeams(job.context.target, choices));
  if (const std::optional<SharedTiles>& shared = choices.shared_tiles) {
    teams = shared->division.teams;
    AddParameters(kernel, StreamKParameters{.kLastTiles = shared->division.last_tiles,
                                            .kPieces = shared->division.pieces,
                                            .kPiecePanels = shared->division.piece_panels});
    kernel.bindings.push_back({"partial_sums", shared->partial_sums});
    kernel.bindings.push_back({"partial_flags", shared->partial_flags});
  }
  kernel.cluster_blocks = choices.cluster_blocks;
  kernel.blocks = teams * choices.cluster_blocks;
  kernel.shared_bytes =
      choices.stages * (choices.tile_m + choices.tile_n) / kPanelSide * kPanelBytes +
      roles.FixedSharedBytes();

  // Even batches of as many panels as the producers' registers hold.
  const int64_t converted = ((converts_a ? choices.tile_m : 0) +
                             (converts_b ? choices.tile_n / choices.cluster_blocks : 0)) /
                            kPanelSide;
  const int64_t most = std::max(1, (roles.ValuesInFlight() + 16) * roles.producers / 32);
  const int64_t in_flight = converted == 0 ? 1 : CeilDiv(converted, CeilDiv(converted, most));
  constexpr int kPanelsPerFlush = 4;
  AddParameters(kernel,
                TiledProductParameters{
                    .kTileM = choices.tile_m,
                    .kTileN = choices.tile_n,
                    .kStages = choices.stages,
                    .kSplits = job.splits,
                    .kClusterBlocks = choices.cluster_blocks,
                    .kBandTiles = choices.band_tiles,
                    .kLiveTiles = live_tiles,
                    .kPanelsInFlight = in_flight,
                    .kRoundsPerFlush = choices.format.terms > 1 && !choices.only_if_out_of_range
                                           ? 3 * kPanelsPerFlush
                                           : choices.promoted_rounds,
                    .kStoreWidth = kernel.functors.back().width,
                    .kOnlyIfOutOfRange = choices.only_if_out_of_range,
                    .kGridBlocks = kernel.blocks,
                    .kSharedBytes = kernel.shared_bytes,
                    .kPrefetchA = prefetches_a,
                    .kPrefetchB = prefetches_b,
                    .kPrefetchPanels = choices.prefetch_panels,
                    .kDirectCopy = choices.direct_copy,
                    .kPaddedA = choices.direct_copy && a.copyable && a.inside->op != Op::kConst,
                    .kPaddedB = choices.direct_copy && b.copyable && b.inside->op != Op::kConst,
                    .kPingPong = choices.ping_pong,
                    .kRolledEpilogue = choices.rolled_epilogue,
                    .kPrefetchEpilogue = choices.prefetch_epilogue,
                    .kColumnValues = column_values});
  AddEpilogue(job.context, job.stores, {product.batch, product.m, product.n}, kernel);
  if (const Store* fold = CombiningStore(job.stores)) AddProductReduction(*fold, kernel);
  if (!choices.only_if_out_of_range) kernel.work = TensorMatmulWork(job, a, b, choices, live_tiles);
  return kernel;
}

KernelPlan ScalarMatmulKernel(const MatmulJob& job, int64_t tile_m, int64_t tile_n, bool padded,
                              std::optional<int> only_if, bool tf32) {
  constexpr int64_t kDepth = 16;
  const ContractRegion& product = job.product;
  const MatmulOperand a(job.context, product, true);
  const MatmulOperand b(job.context, product, false);
  const DType type = product.a->type;
  KernelPlan kernel = OperandKernel("matmul/scalar_matmul.cuh", "scalar_matmul", a, b, false);
  kernel.functors.push_back(Writer(job, 1, false));
  AddEpilogue(job.context, job.stores, {product.batch, product.m, product.n}, kernel);
  kernel.types = {{"Value", std::string(codegen::TypeName(type))}};
  const Extent tiles = CeilDiv(product.m, tile_m) * CeilDiv(product.n, tile_n) * product.batch;
  // A kernel that almost always returns at once must not have many blocks to start.
  const int64_t most_blocks = only_if ? 2 * job.context.target.multiprocessors : INT32_MAX;
  kernel.blocks = Lesser(tiles * job.splits, most_blocks);
  kernel.min_blocks_per_sm = SizeOf(type) * tile_m * tile_n <= 4 * 128 * 64 ? 2 : 1;
  if (tf32 && tile_m * tile_n <= 64 * 64) kernel.min_blocks_per_sm = 4;
  const int64_t padding = !padded ? 0 : tf32 ? 8 : 4;
  kernel.shared_bytes = kDepth * (tile_m + tile_n + 2 * padding) * SizeOf(type);
  AddParameters(kernel, ScalarProductParameters{.kTileM = tile_m,
                                                .kTileN = tile_n,
                                                .kPadding = padding,
                                                .kSplits = job.splits,
                                                .kOnlyIfOutOfRange = only_if.has_value(),
                                                .kGridBlocks = kernel.blocks,
                                                .kSharedBytes = kernel.shared_bytes,
                                                .kTf32 = tf32});
  if (only_if) {
    kernel.bindings.push_back({"out_of_range", *only_if});
    return kernel;
  }
  const auto steps = static_cast<double>(tiles * RoundUp(product.k, kDepth));
  const auto [m, n] = std::pair<double, double>(tile_m, tile_n);
  kernel.work = {.dram_bytes = a.bytes + b.bytes + job.stored_bytes,
                 .l2_bytes = steps * (m + n) * SizeOf(product.operand_type) + job.stored_bytes,
                 .scalar_ops = steps * (m * n / (tf32 ? 8 : 1) + m * (a.ops_per_value + 20) +
                                        n * (b.ops_per_value + 20)),
                 .tensor_flops = tf32 ? 4 * steps * m * n : 0,
                 .bytes_in_flight_per_thread = (m + n) / 4};
  return kernel;
}

std::optional<TileOrder> MaskedTileOrder(const ContractRegion& product, int64_t tile_m,
                                         int64_t tile_n) {
  constexpr int64_t kMaxTiles = 8192;  // The order lives in constant memory.
  if (product.m.varies() || product.n.varies()) return std::nullopt;
  const int64_t tiles_n = CeilDiv(product.n, tile_n);
  const int64_t tiles = CeilDiv(product.m, tile_m) * tiles_n;
  const auto selects = [](const Store& store) {
    return !Collect(store.value, Op::kSelect).empty();
  };
  if (tiles > kMaxTiles || !std::ranges::all_of(product.stores, selects)) return std::nullopt;

  TileOrder order;
  std::vector<int32_t> masked;
  for (int32_t tile = 0; tile < tiles; ++tile) {
    // Over one tile's coordinates, a mask that never or always holds folds away.
    const Expr within[] = {Var(0, product.batch), Var(1, tile_m) + tile / tiles_n * tile_m,
                           Var(2, tile_n) + tile % tiles_n * tile_n};
    const auto uses_product = [&](const Store& store) {
      return UsesInput(SubstituteVars(store.value, within));
    };
    (std::ranges::any_of(product.stores, uses_product) ? order.tiles : masked).push_back(tile);
  }
  if (masked.empty()) return std::nullopt;
  order.live = std::ssize(order.tiles);
  order.tiles.insert(order.tiles.end(), masked.begin(), masked.end());
  return order;
}

}  // namespace sce::tensor
