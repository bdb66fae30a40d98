#include "strategy/kernels/matmul/tensor_cores.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "strategy/kernels/matmul/parameters.cuh"
#include "strategy/schedule/catalogue.h"
#include "strategy/schedule/resolve.h"

namespace sce::tensor {

bool Roles::MovesRegisters() const { return wgmma && consumers == producers && sum_registers > 64; }

int Roles::BlocksPerSm() const { return consumers == 1 && wgmma ? 2 : 1; }

int Roles::ValuesInFlight() const {
  return MovesRegisters() ? 48 : consumers == producers ? 64 : 96;
}

int64_t Roles::SharedBudget(const Target& target) const {
  constexpr int64_t kReservedPerBlock = 1024;
  return std::min(target.shared_bytes_per_block,
                  target.shared_bytes_per_sm / BlocksPerSm() - kReservedPerBlock);
}

int64_t Roles::FixedSharedBytes() const {
  constexpr int64_t kBarrierBytes = 512;
  return 4 * staging_bytes * consumers + kBarrierBytes;
}

void Roles::ApplyTo(KernelPlan& kernel) const {
  kernel.threads = Threads();
  kernel.min_blocks_per_sm = BlocksPerSm();
  // Half the warps of a multiprocessor at each count use all of its 65,536 registers.
  AddParameters(kernel, RoleParameters{.kWgmma = wgmma,
                                       .kBulkCopy = bulk_copy,
                                       .kConsumerGroups = consumers,
                                       .kProducerGroups = producers,
                                       .kConsumerRegisters = MovesRegisters() ? 168 : 0,
                                       .kProducerRegisters = MovesRegisters() ? 88 : 0});
}

void AddJobQueue(const std::optional<JobCounter>& counter, KernelPlan& kernel) {
  AddParameters(kernel, QueueParameters{.kJobCounter = counter ? counter->index : 0});
  if (counter) kernel.bindings.push_back({"job_counters", counter->buffer});
}

int PlanBuilder::AddBuffer(const std::string& name, BufferRole role, DType type, int64_t elements) {
  const int id = static_cast<int>(context_.buffers.size() + plan.new_buffers.size());
  plan.new_buffers.push_back({fmt::format("{}_{}", name, id), role, type, elements});
  return id;
}

int PlanBuilder::Flags() {
  constexpr int64_t kFlagAndCounters = 4;
  if (!flags_) flags_ = AddBuffer("flags", BufferRole::kZeroed, DType::kI32, kFlagAndCounters);
  return *flags_;
}

std::optional<JobCounter> PlanBuilder::AddJobCounter(const Genes& genes) {
  if (!genes.contains("dynamic_tiles")) return std::nullopt;
  return JobCounter{Flags(), ++counters_};
}

std::optional<Refusal> PlanBuilder::AddRegion(const Region& region,
                                              const std::optional<Genes>& genes) {
  std::vector<Buffer> buffers(context_.buffers.begin(), context_.buffers.end());
  buffers.insert(buffers.end(), plan.new_buffers.begin(), plan.new_buffers.end());
  const ScheduleContext context{region, buffers, context_.target, context_.precision};
  Resolution added = ResolveRegion(context, genes ? *genes : SeedsFor(context).front());
  if (const auto* refusal = std::get_if<Refusal>(&added)) return *refusal;
  std::ranges::move(std::get<RegionPlan>(added).kernels, std::back_inserter(plan.kernels));
  std::ranges::move(std::get<RegionPlan>(added).new_buffers, std::back_inserter(plan.new_buffers));
  return std::nullopt;
}

void PlanBuilder::Drop(Genes& genes, const std::string& technique, const std::string& why) {
  if (genes.erase(technique) != 0) plan.repairs.push_back(fmt::format("no {}: {}", technique, why));
}

void PlanBuilder::Set(Genes& genes, const std::string& technique, const std::string& parameter,
                      int64_t value, const std::string& why) {
  const int64_t asked = ParameterOr(genes, technique, parameter, value);
  if (asked != value) {
    plan.repairs.push_back(
        fmt::format("{}.{} {} -> {}: {}", technique, parameter, asked, value, why));
  }
  genes[technique][parameter] = value;
}

Roles PlanBuilder::ResolveRoles(Genes& genes, int sum_registers) {
  Roles roles{
      .wgmma = genes.contains("wgmma"),
      .bulk_copy = genes.contains("bulk_copy"),
      .consumers = static_cast<int>(ParameterOr(genes, "warp_specialization", "consumers", 2)),
      .producers = static_cast<int>(ParameterOr(genes, "warp_specialization", "producers", 1)),
      .sum_registers = sum_registers};
  if (roles.consumers == 1 || (!roles.wgmma && sum_registers > 64)) roles.producers = 1;
  Set(genes, "warp_specialization", "consumers", roles.consumers, "");
  Set(genes, "warp_specialization", "producers", roles.producers, "registers run out");
  genes.erase("async_copy");
  if (!roles.bulk_copy) genes["async_copy"];
  return roles;
}

bool TensorCoresTake(const Target& target, DType operand_type) {
  return target.HasAsyncCopy() && ComputeType(operand_type) == DType::kF32;
}

OperandFormat ResolveFormat(const ScheduleContext& context, DType operand_type, Genes& genes) {
  if (operand_type != DType::kF32) return {.bfloat16 = operand_type == DType::kBF16};
  if (context.precision == Precision::kTf32) {
    genes["half_operands"];
    return {.check_range = true};
  }
  // Three products give 17 bits, which pass or fail the class by the luck of the draw.
  genes["split_products"]["terms"] = 6;
  return {.bfloat16 = true, .terms = 6};
}

std::vector<TechniqueSpec> TensorCoreTechniques(const ScheduleContext& context,
                                                DType operand_type) {
  const Target& target = context.target;
  const bool usable = TensorCoresTake(target, operand_type);
  const bool narrows = usable && operand_type == DType::kF32;
  const bool strict = context.precision == Precision::kStrict;
  return {
      {.name = "tensor_cores",
       .group = GeneGroup::kMathUnit,
       .relieves = Bound::kCompute,
       .summary = "Multiplies 16-bit operands on tensor cores, with mma.sync, into float32 sums.",
       .condition = "float32 or 16-bit operands, from sm_80 on",
       .applies = usable,
       .ptx_evidence = R"(mma\.sync|wgmma\.mma_async)"},
      {.name = "wgmma",
       .group = GeneGroup::kMathUnit,
       .relieves = Bound::kCompute,
       .summary = "Uses asynchronous warpgroup instructions that read shared memory directly.",
       .condition = "tensor cores on sm_90",
       .applies = usable && target.HasWgmma(),
       .ptx_evidence = R"(wgmma\.mma_async)"},
      {.name = "half_operands",
       .group = GeneGroup::kMathUnit,
       .relieves = Bound::kCompute,
       .summary = "Rounds operands to float16, as precise as TF32 at twice the rate; a wider "
                  "kernel redoes the work if they leave its range.",
       .condition = "float32 on tensor cores in the tf32 class",
       .applies = narrows && !strict,
       .ptx_evidence = R"(cvt\.rn\.f16x2)"},
      {.name = "split_products",
       .group = GeneGroup::kMathUnit,
       .relieves = Bound::kCompute,
       .summary = "Splits each float32 into bfloat16 parts and sums products of the parts.",
       .condition = "float32 on tensor cores in the strict class",
       .parameters = {{"terms", {6}}},
       .applies = narrows && strict,
       .ptx_evidence = R"(cvt\.rn\.bf16x2)"},
      {.name = "warp_specialization",
       .group = GeneGroup::kWorkDistribution,
       .relieves = Bound::kLatency,
       .summary = "Gives loading and multiplying to different warpgroups. With one consumer, two "
                  "blocks share a multiprocessor, so one stores while the other multiplies.",
       .condition = "tensor cores",
       .parameters = {{"consumers", {1, 2}}, {"producers", {1, 2}}},
       .applies = usable,
       .ptx_evidence = "mbarrier"},
      {.name = "dynamic_tiles",
       .group = GeneGroup::kWorkDistribution,
       .relieves = Bound::kMemory,
       .summary = "Resident blocks draw their tiles from a counter, so that uneven tiles balance "
                  "and the tiles in progress stay neighbours in memory.",
       .condition = "tensor cores and resident blocks, without clusters",
       .applies = usable,
       .ptx_evidence = R"(atom\.\S*add)"},
      {.name = "multi_stage",
       .group = GeneGroup::kLoading,
       .relieves = Bound::kLatency,
       .summary = "Keeps a ring of tiles in shared memory; two stages are double buffering.",
       .condition = "tensor cores",
       .parameters = {{"stages", {2, 3, 4, 5, 6}}},
       .applies = usable},
      {.name = "async_copy",
       .group = GeneGroup::kLoading,
       .relieves = Bound::kLatency,
       .summary = "Fetches packed operands with cp.async.",
       .condition = "tensor cores, without bulk_copy",
       .applies = usable,
       .ptx_evidence = R"(cp\.async\.cg)"},
      {.name = "bulk_copy",
       .group = GeneGroup::kLoading,
       .relieves = Bound::kLatency,
       .summary = "Has the tensor memory accelerator (TMA) fetch packed operands.",
       .condition = "tensor cores, from sm_90 on",
       .applies = usable && target.HasBulkCopy(),
       .ptx_evidence = R"(cp\.async\.bulk)"},
      {.name = "streaming_stores",
       .group = GeneGroup::kLoading,
       .relieves = Bound::kMemory,
       .summary = "Marks results as touched once, so that they do not push operands out of L2.",
       .condition = "tensor cores",
       .applies = usable,
       .ptx_evidence = R"(st\.global\.cs)"},
  };
}

Genes TensorCoreSeed(const Target& target, int consumers, int producers, int stages) {
  Genes genes = {{"tensor_cores", {}},
                 {"warp_specialization", {{"consumers", consumers}, {"producers", producers}}},
                 {"multi_stage", {{"stages", stages}}}};
  if (target.HasWgmma()) genes["wgmma"];
  if (target.HasBulkCopy()) genes["bulk_copy"];
  return genes;
}

int VectorWidth(int64_t extent) { return extent % 4 == 0 ? 4 : extent % 2 == 0 ? 2 : 1; }

double BytesLoaded(const ScheduleContext& context, const Expr& expr, double elements) {
  std::set<int> buffers;
  for (const Expr& load : Collect(expr, Op::kLoad)) buffers.insert(load->id);
  double bytes = 0;
  for (const int id : buffers) {
    const Buffer& buffer = context.buffers[id];
    bytes += std::min(elements, static_cast<double>(buffer.elements)) * SizeOf(buffer.type);
  }
  return bytes;
}

double BytesStored(const ScheduleContext& context, const std::vector<Store>& stores) {
  double bytes = 0;
  for (const Store& store : stores) {
    const Buffer& buffer = context.buffers[store.buffer];
    bytes += static_cast<double>(buffer.elements) * SizeOf(buffer.type);
  }
  return bytes;
}

}  // namespace sce::tensor
