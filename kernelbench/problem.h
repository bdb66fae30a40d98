// A problem to optimize: a file in KernelBench's format or an entry of a suite's catalogue.
#pragma once

#include <memory>
#include <string>

#include "strategy/ir/graph.h"

namespace sce {

// Cheap to copy, and safe to share between threads.
struct Problem {
  int id = 0;  // Its number in the suite; for files, its place on the command line, from 1.
  std::string name;
  std::string family;
  std::string spec;    // JSON that sce_torch.problem.load() takes. Holds no relative path.
  std::string source;  // The problem as a file in KernelBench's format.
  std::string digest;  // SHA-256 of `source`, in hexadecimal.
  // Of the graph, which also depends on the files and variables that the source reads.
  std::string graph_digest;

  // Null if the problem could not be loaded; `error` then names the file and the cause, and the
  // command should end with ExitCode::kBadInput once the other problems are done.
  std::shared_ptr<const Graph> graph;
  std::string error;
  bool row_major_results = false;  // Its kernels stand in for one that writes them so.

  // The same operators at a shape that a CPU can emulate. Set only when it was asked for and the
  // catalogue has the problem, which includes a checkout's file whose graph equals the catalogue's.
  std::string small_spec;
  std::shared_ptr<const Graph> small_graph;
};

}  // namespace sce
