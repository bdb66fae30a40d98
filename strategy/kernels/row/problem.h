// A row region restated for the skeleton: four fixed coordinates, and reductions sorted into
// passes.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "strategy/ir/program.h"

namespace sce::row {

// A row is (slab, column) and an element of it is (run, position). Unless threads lie along the
// columns, there is one column and the slab numbers the rows.
enum Coordinate : uint8_t { kSlab, kColumn, kRun, kPosition };

// One struct of strategy/kernels/row/reducers.cuh, applied to `term`.
struct Reducer {
  std::string device_type;
  int state_bytes;   // At most.
  int instructions;  // For each element, roughly.
  Expr term;
  int first_result;  // Its results are Input(first_result) and those after it.
  int result_count;
};

// Reducers that need only results of earlier passes.
using Pass = std::vector<Reducer>;

struct Problem {
  std::array<Extent, 4> extents;
  std::vector<Pass> passes;
  std::vector<Expr> results;  // Input(0), Input(1), ...
  std::vector<Store> row_stores;
  std::vector<Store> element_stores;
  bool has_moments = false;
  bool has_online_softmax = false;

  Extent Rows() const { return extents[kSlab] * extents[kColumn]; }
  Extent Length() const { return extents[kRun] * extents[kPosition]; }
  // How often each element is visited.
  int Sweeps() const { return static_cast<int>(passes.size()) + (element_stores.empty() ? 0 : 1); }
  std::vector<Expr> Terms() const;
};

struct ProblemOptions {
  bool columns = false;
  // Each lets one reducer do the work of two dependent reductions, where the region has them.
  bool moments = false;
  bool online_softmax = false;
};

Problem MakeProblem(const RowRegion& region, const ProblemOptions& options);

// The same work as a chain of problems of one sweep each, which hand their results on through
// scratch buffers. Those are appended to `buffers`.
std::vector<Problem> SplitIntoSweeps(const Problem& problem, std::vector<Buffer>& buffers);

// "sum", "max" and so on, capitalised as in device code.
std::string NameOf(ReduceOp op);

}  // namespace sce::row
