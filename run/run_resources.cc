#include "run/run_resources.h"

#include "run/machine.h"

namespace sce {

RunResources::RunResources(const Config& config, const RunDirectory& directory,
                           const History& history, Judge& judge, llm::Client* client,
                           std::function<Judge&(int worker)> judge_of)
    : view_{.last_id = directory.HistoryId()},
      model_(config.search.rag ? history.CostSamples(view_) : std::vector<CostSample>()),
      journal_(directory.journal()),
      pool_(CompileJobs(config)),
      resources_{[this](const ProgramPlan& plan, Backend backend) {
                   return compiler_.Compile(plan, backend);
                 },
                 pool_,
                 judge,
                 journal_,
                 model_,
                 config.search.rag ? &retriever_.emplace(history, view_) : nullptr,
                 client,
                 [this](const KernelSource& source, const Target& target) {
                   return compiler_.Compile(source, target, Backend::kCuda);
                 },
                 &history,
                 std::move(judge_of)} {}

}  // namespace sce
