// The Strategy Translator applies strategies, which gives kernels, and aligns each strategy with
// what its kernels really do.
#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "agents/candidate.h"
#include "agents/task.h"
#include "agents/written_kernel.h"
#include "base/thread_pool.h"
#include "strategy/codegen/compiler.h"
#include "strategy/ir/partition.h"
#include "strategy/schedule/crossover.h"
#include "strategy/schedule/scheduler.h"

namespace sce {

using Compilation = std::variant<CompiledProgram, CompileFailure>;
// Compiler::Compile. Called from many threads at once.
using CompileFunction = std::function<Compilation(const ProgramPlan&, Backend)>;

// The problem under one choice of partition techniques, and what each of its regions can use.
struct Cut {
  PartitionOptions options;
  Program program;
  std::vector<std::vector<TechniqueSpec>> catalogues;
  std::vector<uint64_t> keys;  // As RegionKeys gives them. Twins are regions with one key.

  size_t FirstTwinOf(size_t region) const {
    return std::ranges::find(keys, keys[region]) - keys.begin();
  }
  pb::RegionShape ShapeOf(size_t region) const;
  // Those of `genes` that choose the math unit and the operands' format.
  Genes ArithmeticOf(size_t region, const Genes& genes) const {
    return GenesOfGroup(genes, GeneGroup::kMathUnit, catalogues[region]);
  }
  // Whether it has too many regions to plan every neighbour of a strategy.
  bool IsLarge() const { return keys.size() > 12; }
};

struct Application {
  Compilation compilation;
  std::vector<std::string> unconfirmed;  // As in pb::Evaluation.
  double compile_s = 0;
};

// For one thread at a time. A fault of a scheduler or the emitter costs only the one strategy.
// `task` and `pool` must outlive it.
class Translator {
 public:
  Translator(const Task& task, CompileFunction compile, ThreadPool& pool,
             CompileSourceFunction compile_source = {});

  // The reference stays valid for as long as this lives.
  const Cut& CutFor(const Genes& partition);

  // Makes every decision that `genes` leave open. It compiles nothing.
  std::variant<Draft, Refusal> Plan(const ProgramGenes& genes);

  // The same for one region. Empty if it is refused.
  std::optional<RegionProfile> PlanRegion(const Cut& cut, size_t region, const Genes& genes) const;
  ScheduleContext ContextOf(const Cut& cut, size_t region) const {
    return {cut.program.regions[region], cut.program.buffers, task_.hardware.target,
            task_.precision};
  }

  // Makes `draft`, whose `claimed` genes are set, the draft of a written kernel.
  Draft Adopt(Draft draft, Written written);

  // Compiles for the GPU, in parallel, and aligns.
  std::vector<Application> Apply(std::span<const Draft> drafts);

  Compilation Compile(const ProgramPlan& plan, Backend backend) const;
  // For the GPU. The draft must not be in Triton.
  Compilation Compile(const Draft& draft) const;

 private:
  const Task& task_;
  const CompileFunction compile_;
  const CompileSourceFunction compile_source_;
  ThreadPool& pool_;
  std::deque<Cut> cuts_;
};

}  // namespace sce
