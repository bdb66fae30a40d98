// Lowers graphs and runs them, for the Python tests to compare with PyTorch.
//
// Each line of standard input is "FUSE_POINTWISE FUSE_REDUCTIONS PROLOGUE TECHNIQUES HOW FOLDER".
// TECHNIQUES are the whole program's others, between commas, with "tf32" for that class; a
// parameter that is 1 follows its technique after a colon. HOW is 0
// for the interpreter. Otherwise it seeds a random strategy whose kernels are emulated, with a
// planted indexing fault if it is negative. The folder has graph.json and, to run it, the buffers
// input0, input1, ... as float64. The outputs are written likewise, and the regions as program.txt.
// One line of JSON answers.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <cstring>
#include <iostream>

#include "base/files.h"
#include "base/text.h"
#include "strategy/ir/partition.h"
#include "strategy/ir/work.h"
#include "strategy/schedule/catalogue.h"
#include "strategy/schedule/mutation.h"
#include "strategy/schedule/resolve.h"
#include "tests/support/kernel_check.h"

namespace sce {
namespace {

// For each region, a few random steps away from one of its seeds.
ProgramPlan RandomPlan(const Program& program, const Genes& partition, uint64_t seed) {
  const Precision precision = partition.contains("tf32") ? Precision::kTf32 : Precision::kStrict;
  Random random(seed);
  const Target target = FindTarget(seed % 4 == 0 ? "sm_86" : "h100");
  while (true) {
    ProgramGenes genes{partition};
    for (const Region& region : program.regions) {
      const ScheduleContext context{region, program.buffers, target, precision};
      const std::vector<Genes> seeds = SeedsFor(context);
      Genes own = seeds.at(random.Below(seeds.size()));
      for (size_t steps = random.Below(6); steps > 0; --steps) {
        own = Mutate(own, TechniquesFor(context), {}, random);
      }
      genes.regions.push_back({std::string(KindOf(region)), own});
    }
    ProgramResolution resolution = Resolve(program, genes, target, precision);
    if (auto* plan = std::get_if<ProgramPlan>(&resolution)) return std::move(*plan);
  }
}

// Makes the kernels read the first input's last element in place of the one before it.
void PlantFault(ProgramPlan& plan) {
  const Buffer& input = plan.program.buffers[0];
  const auto misread = [&](const Expr& node) -> Expr {
    if (node->op != Op::kLoad || node->id != 0) return nullptr;
    const Expr& at = node->args[0];
    return Load(0, input.type,
                Select(Binary(Op::kEq, at, IndexConst(input.elements - 2)),
                       IndexConst(input.elements - 1), at));
  };
  for (RegionPlan& region : plan.regions) {
    for (KernelPlan& kernel : region.kernels) {
      for (Functor& functor : kernel.functors) {
        for (Expr& result : functor.results) result = Rewrite(result, misread);
        for (Store& store : functor.stores) store.value = Rewrite(store.value, misread);
      }
    }
  }
}

void RunOnFiles(const Program& program, const Genes& partition, size_t inputs, int how,
                const std::filesystem::path& folder) {
  test::Memory memory;
  for (const Buffer& buffer : program.buffers) memory.emplace_back(buffer.elements, std::nan(""));
  for (size_t i = 0; i < inputs; ++i) {
    const std::string bytes = ReadFile(folder / fmt::format("input{}", i));
    if (bytes.size() < memory[i].size() * sizeof(double)) throw std::length_error("short input");
    if (!memory[i].empty())
      std::memcpy(memory[i].data(), bytes.data(), memory[i].size() * sizeof(double));
  }
  for (size_t i = inputs; i < program.buffers.size(); ++i) {
    if (program.buffers[i].overwrites >= 0) memory[i] = memory[program.buffers[i].overwrites];
  }
  if (how == 0) {
    test::Interpret(program, memory);
  } else {
    ProgramPlan plan = RandomPlan(program, partition, std::abs(how));
    WriteFileAtomically(folder / "program.txt", ToString(program) + ToString(plan.realised));
    if (how < 0) PlantFault(plan);
    memory = test::Emulated(plan, memory);
  }
  for (size_t i = inputs; i < program.buffers.size(); ++i) {
    if (program.buffers[i].role != BufferRole::kOutput) break;
    WriteFileAtomically(
        folder / fmt::format("output{}", i - inputs),
        {reinterpret_cast<const char*>(memory[i].data()), memory[i].size() * sizeof(double)});
  }
}

std::string Answer(const Genes& partition, int how, const std::filesystem::path& folder) {
  const Graph graph = ParseGraph(ReadFile(folder / "graph.json"));
  const Program program = Partition(graph, PartitionOptionsOf(partition));
  WriteFileAtomically(folder / "program.txt", ToString(program));
  if (exists(folder / "input0") && FallbackOps(program).empty()) {
    RunOnFiles(program, partition, graph.inputs.size(), how, folder);
  }
  std::vector<std::string_view> kinds;
  std::vector<std::string_view> calls;
  for (const Region& region : program.regions) {
    kinds.push_back(KindOf(region));
    if (const auto* call = std::get_if<FallbackRegion>(&region))
      calls.emplace_back(call->call_json);
  }
  std::vector<std::string_view> checkpoints;
  for (const Checkpoint& checkpoint : program.checkpoints) checkpoints.push_back(checkpoint.call);
  const Work work = CountWork(graph);
  return fmt::format(
      R"({{"regions": "{}", "calls": [{}], "family": "{}", "read_bytes": {}, "flops": {}, )"
      R"("checkpoints": "{}"}})",
      fmt::join(kinds, " "), fmt::join(calls, ","), FamilyOf(graph), work.read_bytes,
      work.contraction_flops, fmt::join(checkpoints, " "));
}

}  // namespace
}  // namespace sce

int main() {
  sce::PartitionOptions options;
  int prologue = 0;
  std::string techniques;
  int how = 0;
  std::string folder;
  while (std::cin >> options.fuse_pointwise >> options.fuse_reductions >> prologue >> techniques >>
             how &&
         std::getline(std::cin >> std::ws, folder)) {
    options.fuse_attention = options.fuse_reductions;
    options.materialize_prologue = static_cast<sce::MaterializePrologue>(prologue);
    sce::Genes partition = sce::GenesOf(options);
    for (const std::string_view technique : sce::Split(techniques, ',')) {
      const std::vector<std::string_view> words = sce::Split(technique, ':');
      sce::Parameters& parameters = partition[std::string(words[0])];
      for (const std::string_view word : std::span(words).subspan(1))
        parameters[std::string(word)] = 1;
    }
    try {
      std::cout << sce::Answer(partition, how, folder) << '\n' << std::flush;
    } catch (const std::exception& error) {
      std::cout << "failed: " << error.what() << '\n' << std::flush;
    }
  }
}
