// What the matmul and the convolution skeleton share: operand formats and warp roles.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "strategy/kernels/matmul/techniques.h"
#include "strategy/schedule/gene_reader.h"

namespace sce::tensor {

// How values reach the tensor cores.
struct OperandFormat {
  bool bfloat16 = false;
  int terms = 1;              // Products of parts that stand for one product.
  bool check_range = false;   // Whether a value may not fit, so that a wider kernel must stand by.
  bool check_finite = false;  // Whether packing raises the flag for a NaN or an infinity.
  bool bytes = false;         // Whether 8-bit or float32 operands stay as they are.
};

// The warpgroups of a block.
struct Roles {
  bool wgmma = false;
  bool bulk_copy = false;
  int consumers = 2;
  int producers = 1;
  int sum_registers = 128;       // Of each consumer thread.
  int64_t staging_bytes = 2560;  // Through which each consumer warp turns its sums.

  int Threads() const { return 128 * (consumers + producers); }
  int BlocksPerSm() const;
  // How many loaded values a producer thread has registers for.
  int ValuesInFlight() const;
  int64_t SharedBudget(const Target& target) const;
  // The staging tiles, the barriers and the queue of jobs.
  int64_t FixedSharedBytes() const;
  void ApplyTo(KernelPlan& kernel) const;

 private:
  bool MovesRegisters() const;
};

// A counter that blocks draw their jobs from.
struct JobCounter {
  int buffer;
  int index;
};
// With no counter, jobs go round the blocks in turn.
void AddJobQueue(const std::optional<JobCounter>& counter, KernelPlan& kernel);

// The buffers of a plan in the making.
class PlanBuilder {
 public:
  explicit PlanBuilder(const ScheduleContext& context) : context_(context) {}

  int AddBuffer(const std::string& name, BufferRole role, DType type, Extent elements);
  // The buffer whose first value says that an operand left its format's range.
  int Flags();
  // Whether work on `operand` alone can be done once, because it is made of frozen weights.
  bool CanPrepare(const Expr& operand) const;
  // Takes the place of Flags() in a kernel that prepares. Each call's flags start as these are.
  int PreparedFlags();
  // A new counter, if `genes` have dynamic_tiles. It shares that buffer, so one clearing does both.
  std::optional<JobCounter> AddJobCounter(const GeneReader& genes);
  // Appends the kernels of a region that uses this plan's buffers.
  std::optional<Refusal> AddRegion(const Region& region, const std::optional<Genes>& genes = {});
  // Of the last such region, without its kernels and buffers.
  const RegionPlan& last_added() const { return last_added_; }

  RegionPlan plan;

 private:
  const ScheduleContext& context_;
  std::optional<int> flags_;
  int counters_ = 0;
  RegionPlan last_added_;
};

bool TensorCoresTake(const Target& target, DType operand_type);
// Reads the roles from `genes`, repairing those that the registers do not allow.
Roles ResolveRoles(GeneReader& genes, int sum_registers);
// For a region whose genes have tensor_cores. Adds the techniques that name the format.
OperandFormat ResolveFormat(const ScheduleContext& context, DType operand_type, GeneReader& genes);
// The best instructions that the target has.
Genes TensorCoreSeed(const Target& target, int consumers, int producers, int stages);

// How many neighbours of a row of this length go into one access.
int VectorWidth(Extent extent);
// The bytes of the distinct buffers behind `expr`, at most `elements` values of each.
double BytesLoaded(const ScheduleContext& context, const Expr& expr, double elements);
double BytesStored(const ScheduleContext& context, const std::vector<Store>& stores);

}  // namespace sce::tensor
