// A whole program's choice of techniques, and the plan that it resolves to.
#pragma once

#include <string>
#include <vector>

#include "strategy/schedule/plan.h"
#include "strategy/schedule/target.h"

namespace sce {

struct RegionGenes {
  std::string kind;  // As KindOf gives it.
  Genes genes;
  // In place of genes: CUDA that a language model wrote for the region that RegionKeys gives this
  // key. written_source.h has its form, and its buffers are those of RegionAlone.
  std::string source;
  uint64_t source_key = 0;

  auto operator<=>(const RegionGenes&) const = default;
};

// pb::Strategy as plain values; strategy_proto.h converts between them.
struct ProgramGenes {
  Genes partition;
  std::vector<RegionGenes> regions;
  std::vector<std::string> free_text;

  bool operator==(const ProgramGenes&) const = default;
  bool HasWrittenRegion() const;
};

struct ProgramPlan {
  Target target;
  // Its buffers end with those that the schedulers added.
  Program program;
  // One for each of the program's regions. A FallbackRegion's is empty.
  std::vector<RegionPlan> regions;
  // What the kernels really do, with an entry for each region and no free text. Resolving it gives
  // this plan again, with no repairs.
  ProgramGenes realised;
  std::vector<std::string> repairs;
  // Equal for plans with the same buffers, launches and source, in every process.
  std::string hash;

  // Null unless PyTorch runs that region.
  const FallbackRegion* PyTorchStep(size_t region) const {
    if (!regions.at(region).kernels.empty()) return nullptr;
    return std::get_if<FallbackRegion>(&program.regions.at(region));
  }
  // The operators that PyTorch runs, each once, in order of first use.
  std::vector<std::string> PyTorchOps() const;
};

// One line for people: "map: tile(threads=256, unroll=4) vectorize(bytes=16); row: ...".
std::string ToString(const Genes& genes);
std::string ToString(const ProgramGenes& genes);

}  // namespace sce
