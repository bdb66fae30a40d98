#include <algorithm>
#include <functional>

#include "base/arithmetic.h"
#include "strategy/kernels/conv/conv_depthwise.h"
#include "strategy/kernels/conv/conv_epilogue.h"
#include "strategy/kernels/conv/halo_conv.h"
#include "strategy/kernels/conv/parameters.cuh"
#include "strategy/kernels/matmul/epilogue.h"
#include "strategy/kernels/matmul/index_arithmetic.h"

namespace sce::tensor {
namespace {

template <class Range, class Value>
Table Tabulate(const char* name, const Range& range, Value value) {
  Table table{name, {}};
  for (const auto& entry : range) {
    table.values.push_back(static_cast<int32_t>(std::invoke(value, entry)));
  }
  return table;
}

Shape Extents(Extent outer, int64_t channels, const WindowAxes& axes, int64_t WindowAxis::*extent) {
  return {outer, channels, axes[0].*extent, axes[1].*extent, axes[2].*extent};
}

// What both kernels know about the layout.
KernelPlan LayoutKernel(const char* header, const char* skeleton, const HaloConv& fit,
                        const OperandFormat& format, std::vector<BufferBinding> bindings) {
  const ConvLayout& layout = fit.layout;
  KernelPlan kernel{.header = header,
                    .skeleton = skeleton,
                    .tables = {Tabulate("phases", layout.axes, &GridAxis::phases),
                               Tabulate("width_residue", layout.axes[2].residues, std::identity{})},
                    .bindings = std::move(bindings)};
  AddParameters(kernel, ConvLayoutParameters{.kBFloat16 = format.bfloat16,
                                             .kCheckRange = format.check_range,
                                             .kBundles = layout.bundles,
                                             .kBundleInputs = layout.bundle_inputs,
                                             .kBundleOutputs = layout.bundle_outputs,
                                             .kSlabs = layout.slabs,
                                             .kSlabsPerPhase = layout.slabs_per_phase,
                                             .kSlabChannels = layout.slab_channels,
                                             .kRowBlocks = fit.choices.row_blocks,
                                             .kRowTiles = fit.row_tiles,
                                             .kStages = layout.stages,
                                             .kStageChannels = layout.stage_channels,
                                             .kStageSteps = fit.stage_steps,
                                             .kWidthResidues = std::ssize(layout.axes[2].residues),
                                             .kPools = layout.pool.has_value(),
                                             .kInTf32 = format.bytes});
  return kernel;
}

KernelPlan WeightKernel(const ConvRegion& conv, const HaloConv& fit, const OperandFormat& format,
                        KernelPlan kernel) {
  const ConvLayout& layout = fit.layout;
  AddParameters(kernel, ConvWeightParameters{
                            .kGroupInputs = AsLaidOut(conv, format).in_channels / conv.groups,
                            .kGroupOutputs = conv.out_channels / conv.groups,
                            .kChunks = std::ssize(layout.chunks)});
  const auto offset_along = [&](int axis) {
    return [&layout, axis](const Chunk& chunk) {
      const int64_t shift = chunk.shift[axis] * layout.axes[axis].input_step;
      return axis == 2 ? shift : shift + layout.SiteResidue(chunk.site, axis);
    };
  };
  kernel.tables.insert(
      kernel.tables.end(),
      {Tabulate("kernel", conv.axes, &WindowAxis::kernel),
       Tabulate("dilation", conv.axes, &WindowAxis::dilation),
       Tabulate("padding", layout.axes, [](const GridAxis& axis) { return axis.window.padding; }),
       Tabulate("tap_per_offset", layout.axes, &GridAxis::tap_per_offset),
       Tabulate("tap_per_phase", layout.axes, &GridAxis::tap_per_phase),
       Tabulate("chunk_plane", layout.chunks, &Chunk::plane),
       Tabulate("chunk_depth_offset", layout.chunks, offset_along(0)),
       Tabulate("chunk_height_offset", layout.chunks, offset_along(1)),
       Tabulate("chunk_width_shift", layout.chunks, offset_along(2))});
  kernel.functors = {{.name = "read_weight",
                      .extents = Extents(conv.out_channels, conv.in_channels / conv.groups,
                                         conv.axes, &WindowAxis::kernel),
                      .results = {conv.weight}}};
  kernel.threads = 128;
  kernel.blocks = fit.WeightBytes() / 2048;
  const auto bytes = static_cast<double>(fit.WeightBytes());
  kernel.work = {.dram_bytes = 3 * bytes,
                 .l2_bytes = 8 * bytes,
                 .scalar_ops = 20 * bytes,
                 .bytes_in_flight_per_thread = 32};
  return kernel;
}

// For each step, the low half of the descriptor that finds its two chunks within a slot. Steps that
// only pad meet zero weights, and read the last chunk again.
Table StepWords(const HaloConv& fit) {
  const std::vector<Chunk>& chunks = fit.layout.chunks;
  const Triple& halo = fit.tile.halo;
  const auto unit = [&](int64_t number) {
    const auto& [site, plane, shift] = chunks[std::min(number, std::ssize(chunks) - 1)];
    return (site * fit.layout.site_planes + plane) * fit.PlaneUnits() +
           (shift[0] * halo[1] + shift[1]) * halo[2] + shift[2];
  };
  Table table{"step_word", {}};
  for (int64_t step = 0; step < fit.stage_steps; ++step) {
    const int64_t first = unit(2 * step);
    table.values.push_back(static_cast<int32_t>(first | (unit(2 * step + 1) - first) << 16));
  }
  return table;
}

WorkEstimate ConvWork(const ScheduleContext& context, const ConvRegion& conv, const HaloConv& fit) {
  const HaloChoices& choices = fit.choices;
  const double stages = fit.LiveJobs() * static_cast<double>(fit.layout.stages);
  const double values = stages * static_cast<double>(fit.layout.sites * fit.layout.site_planes *
                                                     fit.PlaneUnits() * 8);
  const double steps = stages * fit.LiveSteps();
  const double stored = BytesStored(context, conv.stores);
  const bool slow_instructions = !choices.roles.wgmma && context.target.HasWgmma();
  return {.dram_bytes = BytesLoaded(context, conv.input, values) + stored,
          .l2_bytes = values * SizeOf(conv.operand_type) + stored +
                      (choices.resident_weights ? 0 : steps * static_cast<double>(fit.StepBytes())),
          .scalar_ops = (conv.depthwise ? 24 : 8) * values + 1.5 * stored,
          .tensor_flops =
              (slow_instructions ? 2 : 1) * steps * 2 * 64 * 16 *
              static_cast<double>(choices.roles.consumers * choices.runs * choices.run_length),
          .bytes_in_flight_per_thread = 96};
}

void AddPool(const ConvRegion& conv, const HaloConv& fit, KernelPlan& kernel) {
  const ConvPool& pool = conv.pool.value();
  const Triple& window = fit.layout.pool.value();
  AddParameters(kernel, ConvPoolParameters{.kPoolIsSum = pool.op == ReduceOp::kSum,
                                           .kPoolD = window[0],
                                           .kPoolH = window[1],
                                           .kPoolW = window[2],
                                           .kPartD = fit.tile.part[0],
                                           .kPartH = fit.tile.part[1]});
}

void AddChannelRows(const ConvRegion& conv, KernelPlan& kernel) {
  const std::vector<Reduction>& reductions = conv.rows.value().reductions;
  const std::vector<DType> inputs(1 + ChannelRows::kMostReductions, DType::kF32);
  std::ranges::find(kernel.functors, "write", &Functor::name)->inputs = inputs;
  Functor terms{.name = "terms", .extents = {conv.batch, conv.out_channels}, .inputs = inputs};
  for (const Reduction& reduction : reductions) terms.results.push_back(reduction.value);
  terms.results.resize(ChannelRows::kMostReductions, FloatConst(0));
  kernel.functors.push_back(std::move(terms));
  kernel.tables.push_back(Tabulate("reduction_is_sum", reductions, [](const Reduction& each) {
    return each.op == ReduceOp::kSum;
  }));
}

KernelPlan ConvKernel(const ScheduleContext& context, ConvRegion conv, const HaloConv& fit,
                      const OperandFormat& format, KernelPlan kernel) {
  const ConvLayout& layout = fit.layout;
  const HaloChoices& choices = fit.choices;
  Expr early_value = conv.pool ? conv.pool->value : conv.rows ? conv.rows->value : nullptr;
  if (choices.early_epilogue) early_value = TakeEarlyValue(context, conv.stores);
  choices.roles.ApplyTo(kernel);
  kernel.blocks = Lesser(fit.jobs, context.target.multiprocessors * choices.roles.BlocksPerSm());
  kernel.shared_bytes = fit.shared_bytes;
  const int64_t most_planes = choices.roles.ValuesInFlight() / (format.bytes ? 4 : 8);
  const int64_t planes = CeilDiv(layout.site_planes, CeilDiv(layout.site_planes, most_planes));
  const int64_t loader_warps = 4 * choices.roles.producers - (choices.resident_weights ? 0 : 1);
  const int64_t stripes = CeilDiv(layout.sites * fit.tile.HaloPositions(), 32 * loader_warps);
  const int64_t items =
      CeilDiv(stripes, CeilDiv(stripes, std::min<int64_t>(most_planes / planes, 4)));
  AddParameters(kernel,
                ConvParameters{.kSites = layout.sites,
                               .kSitePlanes = layout.site_planes,
                               .kPlaneUnits = fit.PlaneUnits(),
                               .kWidthPhases = layout.axes[2].phases,
                               .kRuns = choices.runs,
                               .kRunLength = choices.run_length,
                               .kBatchSteps = fit.batch_steps,
                               .kInputSlots = choices.input_slots,
                               .kWeightSlots = fit.weight_slots,
                               .kPlanesInFlight = planes,
                               .kItemsInFlight = conv.depthwise ? 1 : items,
                               .kSkipEmptyRows = choices.skip_empty_rows,
                               .kSkipBatches = !fit.live_batches.empty(),
                               .kEarlyValue = early_value != nullptr,
                               .kRowReductions = conv.rows ? std::ssize(conv.rows->reductions) : 0,
                               .kDepthwise = conv.depthwise.has_value(),
                               .kStoreRows = choices.store_rows,
                               .kAlignLines = choices.align_lines,
                               .kJobs = fit.jobs,
                               .kGridBlocks = kernel.blocks,
                               .kSharedBytes = kernel.shared_bytes});
  const Shape written = conv.Written();
  const auto tiles = [&](int axis) {
    return CeilDiv(layout.axes[axis].positions, fit.tile.extent[axis]);
  };
  AddParameters(kernel, ConvAxisParameters{.kInputD = conv.axes[0].input,
                                           .kInputH = conv.axes[1].input,
                                           .kInputW = conv.axes[2].input,
                                           .kOutputD = written[2].hint(),
                                           .kOutputH = written[3].hint(),
                                           .kOutputW = written[4].hint(),
                                           .kTileD = fit.tile.extent[0],
                                           .kTileH = fit.tile.extent[1],
                                           .kTileW = fit.tile.extent[2],
                                           .kHaloD = fit.tile.halo[0],
                                           .kHaloH = fit.tile.halo[1],
                                           .kHaloW = fit.tile.halo[2],
                                           .kTilesD = tiles(0),
                                           .kTilesH = tiles(1),
                                           .kTilesW = tiles(2),
                                           .kLeadD = layout.axes[0].lead,
                                           .kLeadH = layout.axes[1].lead,
                                           .kLeadW = layout.axes[2].lead});
  std::vector<int64_t> sites(layout.sites);
  std::ranges::generate(sites, [site = 0]() mutable { return site++; });
  kernel.tables.insert(
      kernel.tables.end(),
      {Tabulate("input_step", layout.axes, &GridAxis::input_step),
       Tabulate("site_depth", sites, [&](int64_t site) { return layout.SiteResidue(site, 0); }),
       Tabulate("site_height", sites, [&](int64_t site) { return layout.SiteResidue(site, 1); }),
       {"run_start", fit.tile.run_starts},
       StepWords(fit)});
  if (choices.skip_empty_rows)
    kernel.tables.push_back({"row_tile_has_taps", fit.row_tile_has_taps});
  if (!fit.live_batches.empty()) kernel.tables.push_back({"live_batches", fit.live_batches});
  kernel.functors = {
      {.name = "read_input",
       .extents = Extents(conv.batch, conv.in_channels, conv.axes, &WindowAxis::input),
       .results = {conv.input}},
      {.name = "write",
       .extents = written,
       .inputs = {DType::kF32},
       .stores = PlainStores(conv.stores),
       .streaming = choices.streaming_stores}};
  if (choices.align_lines) {
    constexpr int64_t kLanes = 32;
    kernel.functors.push_back({.name = "offset_in_line",
                               .extents = kernel.functors.back().extents,
                               .results = {Cast(conv.stores[0].offset % kLanes, DType::kI32)}});
  }
  AddEpilogue(context, conv.stores, written, kernel);
  if (conv.pool) AddPool(conv, fit, kernel);
  if (conv.depthwise) AddDepthwise(context, conv, fit, kernel);
  if (conv.rows) AddChannelRows(conv, kernel);
  if (early_value) {
    kernel.functors.push_back({.name = "early_value",
                               .extents = {conv.batch, conv.out_channels},
                               .inputs = {DType::kF32},
                               .results = {early_value}});
  }
  if (const Store* fold = CombiningStore(conv.stores)) AddConvReduction(*fold, kernel);
  kernel.work = ConvWork(context, conv, fit);
  return kernel;
}

}  // namespace

ConvRegion AsLaidOut(ConvRegion conv, const OperandFormat& format) {
  if (format.bytes) conv.in_channels *= 2;
  return conv;
}

void AddHaloKernels(const ScheduleContext& context, const ConvRegion& conv, const HaloConv& fit,
                    const OperandFormat& format, const std::optional<JobCounter>& counter,
                    PlanBuilder& builder) {
  const std::vector<BufferBinding> bindings = {
      {"out_of_range", builder.Flags()},
      {"packed_weights", builder.AddBuffer("packed_weights", BufferRole::kScratch, DType::kI16,
                                           fit.WeightBytes() / 2)}};
  KernelPlan packing = WeightKernel(
      conv, fit, format,
      LayoutKernel("conv/conv_weights.cuh", "pack_conv_weights", fit, format, bindings));
  packing.runs_ahead = true;
  packing.prepares = builder.CanPrepare(conv.weight);
  if (packing.prepares) packing.bindings[0].buffer = builder.PreparedFlags();
  builder.plan.kernels.push_back(std::move(packing));
  builder.plan.kernels.push_back(
      ConvKernel(context, conv, fit, format,
                 LayoutKernel("conv/conv.cuh", "tensor_conv", fit, format, bindings)));
  AddJobQueue(counter, builder.plan.kernels.back());
}

}  // namespace sce::tensor
