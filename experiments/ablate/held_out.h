// What the arms with RAG may know of a history: all but the problem under test.
#pragma once

#include <cstdint>

#include "agents/task.h"
#include "rag/retriever.h"

namespace sce::ablate {

// Thread-safe. `history` must outlive it.
struct HeldOut {
  // Hides the records of the task's problem, and of any with the same regions: that is the same
  // problem from another file. Records after `last_id` are not seen.
  HeldOut(const History& history, uint64_t last_id, const Task& task);

  int hidden_records = 0;
  const HistoryView view;
  const Retriever retriever;
  const CostModel model;
};

}  // namespace sce::ablate
