// How a row problem is laid over threads, blocks and on-chip memory.
#pragma once

#include <cstdint>

#include "strategy/kernels/row/operands.h"
#include "strategy/kernels/row/parameters.cuh"
#include "strategy/schedule/gene_reader.h"
#include "strategy/schedule/scheduler.h"

namespace sce::row {

// An item is what a thread takes in one step: a vector of a row or, in the column form, one
// element each of a vector of rows. A thread's first items are held in registers, the next in
// shared memory, and the rest are streamed: loaded again by every sweep.
struct Layout {
  bool columns = false;
  int width = 1;
  int peel_alignment = 0;  // In elements; 0 without peeling.
  int threads = 256;
  int team = 256;  // The threads of a block that share a row.
  int batch = 1;   // Items loaded together.
  int register_steps = 0;
  int shared_steps = 0;
  Spread spread = Spread::kOneBlock;
  int64_t parts = 1;  // The blocks that share a row.
  int resident_blocks = 1;
  bool async_copy = false;
  bool shuffle = false;
  bool streaming = false;
  bool reverse = false;
  bool interleave = false;

  int Lanes() const { return columns ? width : 1; }  // Rows for each team.
  int Teams() const { return threads / team; }
  int HeldSteps() const { return register_steps + shared_steps; }
  // The members of a team within one warp.
  int WarpMembers() const;
  Extent Items(const Problem& problem) const;  // At most, in a row.
  Extent Tiles(const Problem& problem) const;  // Groups of rows that fill a block.
  Extent StreamedSteps(const Problem& problem) const;
};

// Offsets in bytes. A word for announcements comes first.
struct SharedMap {
  int64_t exchange;
  int64_t inbox;
  int64_t held;
  int64_t end;
};
SharedMap MapShared(const Problem& problem, const Operands& operands, const Layout& layout);
// An upper bound on the size of any pass's state for one row.
int StateBytes(const Problem& problem);
// How many of a team's rows exchange their states at once: all, or one if that takes too much room.
int ExchangeRows(const Problem& problem, const Layout& layout);
// How many blocks fit on a multiprocessor, with an estimate of their registers. 0 if none does.
int ResidentBlocks(const Problem& problem, const Operands& operands, const Layout& layout,
                   const Target& target);

ProblemOptions ChooseOptions(const GeneReader& genes);
Layout ChooseLayout(const ScheduleContext& context, const Problem& problem, GeneReader& genes);

}  // namespace sce::row
