#include "strategy/kernels/matmul/tensor_cores.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "strategy/ir/frozen/constants.h"
#include "strategy/kernels/matmul/parameters.cuh"
#include "strategy/schedule/catalogue.h"
#include "strategy/schedule/resolve.h"

namespace sce::tensor {

bool Roles::MovesRegisters() const {
  return wgmma && sum_registers > (consumers == producers ? 64 : 128);
}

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
  // Together the warps of a multiprocessor use all the registers that they started with.
  const int consumer = consumers == producers ? 168 : 232;
  const int producer = consumers == producers ? 88 : 40;
  AddParameters(kernel, RoleParameters{.kWgmma = wgmma,
                                       .kBulkCopy = bulk_copy,
                                       .kConsumerGroups = consumers,
                                       .kProducerGroups = producers,
                                       .kConsumerRegisters = MovesRegisters() ? consumer : 0,
                                       .kProducerRegisters = MovesRegisters() ? producer : 0});
}

void AddJobQueue(const std::optional<JobCounter>& counter, KernelPlan& kernel) {
  AddParameters(kernel, QueueParameters{.kJobCounter = counter ? counter->index : 0});
  if (counter) kernel.bindings.push_back({"job_counters", counter->buffer});
}

int PlanBuilder::AddBuffer(const std::string& name, BufferRole role, DType type, Extent elements) {
  const int id = static_cast<int>(context_.buffers.size() + plan.new_buffers.size());
  plan.new_buffers.push_back({fmt::format("{}_{}", name, id), role, type, elements});
  return id;
}

int PlanBuilder::Flags() {
  constexpr int64_t kFlagAndCounters = 4;
  if (!flags_) flags_ = AddBuffer("flags", BufferRole::kZeroed, DType::kI32, kFlagAndCounters);
  return *flags_;
}

bool PlanBuilder::CanPrepare(const Expr& operand) const {
  return IsConstant(operand, context_.buffers);
}

int PlanBuilder::PreparedFlags() {
  const size_t flags = Flags() - context_.buffers.size();
  if (plan.new_buffers[flags].overwrites < 0) {
    const int prepared = AddBuffer("prepared_flags", BufferRole::kPrepared, DType::kI32,
                                   plan.new_buffers[flags].elements);
    plan.new_buffers[flags].overwrites = prepared;
  }
  return plan.new_buffers[flags].overwrites;
}

std::optional<JobCounter> PlanBuilder::AddJobCounter(const GeneReader& genes) {
  if (!genes.Has(kDynamicTiles)) return std::nullopt;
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
  last_added_ = {std::get<RegionPlan>(added).realised, std::get<RegionPlan>(added).repairs};
  return std::nullopt;
}

Roles ResolveRoles(GeneReader& genes, int sum_registers) {
  Roles roles{.wgmma = genes.Has(kWgmma),
              .bulk_copy = genes.Has(kBulkCopy),
              .consumers = genes.Get(kWarpSpecialization.consumers, 2),
              .producers = genes.Get(kWarpSpecialization.producers, 1),
              .sum_registers = sum_registers};
  if (roles.consumers == 1 || (!roles.wgmma && sum_registers > 64)) roles.producers = 1;
  genes.Set(kWarpSpecialization.consumers, roles.consumers);
  genes.Set(kWarpSpecialization.producers, roles.producers, "registers run out");
  if (roles.bulk_copy) {
    genes.Drop(kAsyncCopy, "bulk_copy takes its place");
  } else {
    genes.Add(kAsyncCopy);
  }
  return roles;
}

bool TensorCoresTake(const Target& target, DType operand_type) {
  return target.HasAsyncCopy() && ComputeType(operand_type) == DType::kF32;
}

OperandFormat ResolveFormat(const ScheduleContext& context, DType operand_type, GeneReader& genes) {
  if (operand_type != DType::kF32) return {.bfloat16 = operand_type == DType::kBF16};
  if (genes.Has(kTf32Operands)) return {};
  if (context.precision == Precision::kTf32 && genes.Has(kSplitProducts)) {
    for (const Technique& idle : {kHalfOperands, Technique(kRaisedInput)})
      genes.Drop(idle, "split_products takes its place");
    return {.bfloat16 = true, .terms = 3};
  }
  if (context.precision == Precision::kTf32) {
    genes.Add(kHalfOperands);
    return {.check_range = true};
  }
  // Three products give 17 bits, which pass or fail the class by the luck of the draw.
  genes.Set(kSplitProducts.terms, 6);
  return {.bfloat16 = true, .terms = 6};
}

Genes TensorCoreSeed(const Target& target, int consumers, int producers, int stages) {
  Genes genes = MakeGenes({kTensorCores, kWarpSpecialization.consumers(consumers),
                           kWarpSpecialization.producers(producers), kMultiStage.stages(stages)});
  if (target.HasWgmma()) SwitchOn(genes, {kWgmma});
  if (target.HasBulkCopy()) SwitchOn(genes, {kBulkCopy});
  return genes;
}

int VectorWidth(Extent extent) { return extent % 4 == 0 ? 4 : extent % 2 == 0 ? 2 : 1; }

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
