#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/files.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "executor/gpus.h"
#include "executor/launcher.h"

namespace sce {
namespace {

class LocalLauncher : public Launcher {
 public:
  LocalLauncher(Spool spool, std::vector<std::string> command, std::vector<int> gpus)
      : spool_(std::move(spool)), command_(std::move(command)), free_(std::move(gpus)) {}

  std::string Launch() override {
    if (free_.empty()) throw std::logic_error("every GPU has a job");
    const int gpu = free_.front();
    std::string job;
    for (int number = 1; job.empty() || std::filesystem::exists(spool_.FolderOf(job)); ++number) {
      job = fmt::format("gpu{}-{}", gpu, number);
    }
    CreateDirectories(spool_.FolderOf(job));
    SubprocessOptions options{.argv = command_,
                              .environment = {{"CUDA_VISIBLE_DEVICES", VisibleAlone(gpu)}}};
    options.argv.insert(options.argv.end(), {spool_.folder().string(), job});
    children_.emplace(job, Child{gpu, Subprocess(options)});
    free_.erase(free_.begin());
    return job;
  }

  std::optional<std::set<std::string>> Alive() override {
    std::set<std::string> alive;
    for (auto& [job, child] : children_) {
      if (!child.process.Wait(DeadlineIn(0))) alive.insert(job);
    }
    return alive;
  }

  void Cancel(const std::string& job) override {
    if (const auto child = children_.extract(job)) free_.push_back(child.mapped().gpu);
  }

  void CancelAll() override { children_.clear(); }

  std::string LastWords(const std::string& job) override {
    return children_.at(job).process.error_output();
  }

 private:
  struct Child {
    int gpu;
    Subprocess process;
  };

  const Spool spool_;
  const std::vector<std::string> command_;
  std::vector<int> free_;
  std::map<std::string, Child> children_;
};

}  // namespace

std::unique_ptr<Launcher> MakeLocalLauncher(const Spool& spool, std::vector<std::string> command,
                                            std::vector<int> gpus) {
  return std::make_unique<LocalLauncher>(spool, std::move(command), std::move(gpus));
}

}  // namespace sce
