// Compiles each plan once, however many searches ask for it.
#pragma once

#include <future>
#include <map>
#include <mutex>
#include <semaphore>
#include <string>
#include <utility>

#include "agents/translator.h"

namespace sce::ablate {

// The compiler's own cache would still emit and hash each source. Thread-safe.
class SharedCompiler {
 public:
  // At most `jobs` calls of `compile` run at once. Callers that wait for one take no place.
  SharedCompiler(CompileFunction compile, int jobs) : compile_(std::move(compile)), places_(jobs) {}

  // Throws what `compile` threw for this plan.
  Compilation Compile(const ProgramPlan& plan, Backend backend);

 private:
  const CompileFunction compile_;
  std::counting_semaphore<> places_;
  std::mutex mutex_;
  std::map<std::pair<std::string, Backend>, std::shared_future<Compilation>> compiled_;
};

}  // namespace sce::ablate
