// Strategies as they are stored and exchanged. Everything here is thread-safe.
#pragma once

#include <string>
#include <string_view>

#include "strategy/schedule/program_plan.h"

namespace sce {
namespace pb {
class RegionStrategy;
class Strategy;
}  // namespace pb

// Each technique gets its group from the catalogue.
pb::Strategy ToProto(const ProgramGenes& genes);
ProgramGenes FromProto(const pb::Strategy& strategy);
pb::RegionStrategy ToProto(const RegionGenes& genes);
RegionGenes FromProto(const pb::RegionStrategy& entry);

// pb::Strategy's JSON mapping, on one line. Equal genes give equal text.
std::string StrategyToJson(const ProgramGenes& genes);
// Skips fields that it does not know. Throws InputError.
ProgramGenes StrategyFromJson(std::string_view json);

}  // namespace sce
