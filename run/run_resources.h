// What the searches of one run work with.
#pragma once

#include <optional>

#include "agents/evolution.h"
#include "run/run_directory.h"

namespace sce {

// What it is given must outlive it. `client` may be null, and `judge_of` is as in SearchResources.
class RunResources {
 public:
  RunResources(const Config& config, const RunDirectory& directory, const History& history,
               Judge& judge, llm::Client* client, std::function<Judge&(int worker)> judge_of = {});
  RunResources(const RunResources&) = delete;
  RunResources& operator=(const RunResources&) = delete;

  const SearchResources& search() const { return resources_; }

 private:
  const HistoryView view_;
  std::optional<Retriever> retriever_;
  const CostModel model_;
  Journal journal_;
  Compiler compiler_;
  ThreadPool pool_;
  const SearchResources resources_;
};

}  // namespace sce
