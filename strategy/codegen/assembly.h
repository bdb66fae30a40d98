// Puts a plan's launches in order, and gives them their memory.
#pragma once

#include <span>

#include "strategy/codegen/emitter.h"
#include "strategy/codegen/executable.h"
#include "strategy/schedule/program_plan.h"

namespace sce {

// `sources` has one for each kernel of the plan, in order. The launches have no binaries yet.
// Scratch buffers of one type that are never in use at the same time become one, so the result has
// the plan's inputs and outputs under their own numbers, but may have fewer buffers after them.
Executable Assemble(const ProgramPlan& plan, std::span<const KernelSource> sources);

// Makes the steps of a call read a prepared copy of each frozen input. Assemble does this.
void SnapshotFrozenInputs(Executable& executable);

}  // namespace sce
