// What the searches of one run work with.
#pragma once

#include <optional>

#include "agents/evolution.h"
#include "run/run_directory.h"

namespace sce {

// What it is given must outlive it. `client` may be null, and `judge_of` is as in Workshop.
class Staff {
 public:
  Staff(const Config& config, const RunDirectory& directory, const History& history, Judge& judge,
        llm::Client* client, std::function<Judge&(int worker)> judge_of = {});
  Staff(const Staff&) = delete;
  Staff& operator=(const Staff&) = delete;

  const Workshop& workshop() const { return workshop_; }

 private:
  const HistoryView view_;
  std::optional<Retriever> retriever_;
  const CostModel model_;
  Journal journal_;
  Compiler compiler_;
  ThreadPool pool_;
  const Workshop workshop_;
};

}  // namespace sce
