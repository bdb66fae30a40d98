#include "experiments/ablate/shared_compiler.h"

namespace sce::ablate {

Compilation SharedCompiler::Compile(const ProgramPlan& plan, Backend backend) {
  std::packaged_task<Compilation()> work([&] { return compile_(plan, backend); });
  std::unique_lock lock(mutex_);
  const auto [entry, first] = compiled_.try_emplace({plan.hash, backend}, work.get_future());
  const std::shared_future<Compilation> result = entry->second;
  lock.unlock();
  if (first) {
    places_.acquire();
    work();
    places_.release();
  }
  return result.get();
}

}  // namespace sce::ablate
