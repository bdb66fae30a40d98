#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "executor/launcher.h"

namespace sce {
namespace {

constexpr double kSlurmTimeoutS = 60;

// Slurm stores the environment of a job, so that must hold no key. The variables that change what
// squeue and scancel select stay out too.
ProcessResult RunSlurm(std::vector<std::string> argv) {
  SubprocessOptions options{.argv = std::move(argv), .scrub_environment = true};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view name = Split(*entry, '=').front();
    if (name == "SLURM_CONF" || name == "SLURM_CONF_SERVER" || name.starts_with("SBATCH_")) {
      options.environment[std::string(name)] = std::getenv(std::string(name).c_str());
    }
  }
  return RunProcess(options, DeadlineIn(kSlurmTimeoutS));
}

std::string ComplaintOf(const ProcessResult& result) {
  if (result.timed_out) return "it did not answer";
  return ReplaceAll(Printable(Trim(result.error_output)), "\n", "; ");
}

// As sbatch finds them: in its options, or else in the environment. Empty for the local one.
std::string ClustersOf(const SlurmOptions& options) {
  std::string clusters;
  for (const char* variable : {"SLURM_CLUSTERS", "SBATCH_CLUSTERS"}) {
    if (const char* value = std::getenv(variable)) clusters = value;
  }
  std::vector<std::string_view> words = Split(options.options, ' ');
  std::erase(words, "");
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string_view flag =
        words[i].substr(0, words[i].starts_with("--") ? words[i].find('=') : 2);
    if (flag != "-M" && flag != "--clusters" && flag != "--cluster") continue;
    if (flag != words[i]) {
      clusters = words[i].substr(flag == "-M" ? 2 : flag.size() + 1);
    } else if (i + 1 < words.size()) {
      clusters = words[++i];
    }
  }
  return clusters;
}

class SlurmLauncher : public Launcher {
 public:
  SlurmLauncher(Spool spool, std::vector<std::string> command, SlurmOptions options)
      : spool_(std::move(spool)),
        name_(spool_.Settings().name),
        command_(std::move(command)),
        options_(std::move(options)),
        clusters_(ClustersOf(options_)) {}

  std::string Launch() override {
    std::vector<std::string> argv = {"sbatch", fmt::format("--cpus-per-task={}", options_.cpus)};
    for (const auto& [flag, value] : {std::pair("partition", options_.partition),
                                      {"account", options_.account},
                                      {"time", options_.time_limit},
                                      {"gres", options_.gres},
                                      {"constraint", options_.constraint},
                                      {"mem", options_.memory}}) {
      if (value != "none") argv.push_back(fmt::format("--{}={}", flag, value));
    }
    for (const std::string_view option : Split(options_.options, ' ')) {
      if (!option.empty() && option != "none") argv.emplace_back(option);
    }
    if (!clusters_.empty()) argv.push_back("--clusters=" + clusters_);
    // Last, so that they hold. A job that ends is replaced by a new one, and not queued again.
    argv.insert(argv.end(),
                {"--parsable", "--no-requeue", "--nodes=1", "--ntasks=1", "--export=ALL",
                 "--job-name=" + name_, "--chdir=" + spool_.folder().string(),
                 "--output=" + LogPattern(), ResourcePath("executor/slurm_job.sh").string()});
    argv.insert(argv.end(), command_.begin(), command_.end());
    argv.push_back(spool_.folder().string());

    const ProcessResult result = RunSlurm(std::move(argv));
    // Its last line is the id, and perhaps a cluster's name behind a semicolon.
    const std::string_view job = Split(Split(Trim(result.output), '\n').back(), ';').front();
    if (!result.status.ok() || !IsJobId(job)) {
      throw EnvironmentError(fmt::format("sbatch took no job: {}; correct the config's slurm keys",
                                         ComplaintOf(result)));
    }
    return std::string(job);
  }

  std::optional<std::set<std::string>> Alive() override {
    std::vector<std::string> argv = {"squeue",
                                     "--noheader",
                                     "--all",
                                     "--format=%i",
                                     user_,
                                     "--name=" + name_,
                                     "--states=PENDING,CONFIGURING,RUNNING,SUSPENDED"};
    if (!clusters_.empty()) argv.push_back("--clusters=" + clusters_);
    const ProcessResult result = RunSlurm(std::move(argv));
    if (!result.status.ok()) {
      LogWarning("squeue failed: {}", ComplaintOf(result));
      return std::nullopt;
    }
    std::set<std::string> alive;
    for (const std::string_view line : Split(result.output, '\n')) {
      if (IsJobId(Trim(line))) alive.emplace(Trim(line));
    }
    return alive;
  }

  void Cancel(const std::string& job) override { Scancel({job}); }
  // By name, which also finds a job whose id never came back from sbatch.
  void CancelAll() override { Scancel({}); }

  std::string LastWords(const std::string& job) override {
    try {
      return ReadFile(spool_.folder() / fmt::format("slurm-{}.log", job));
    } catch (const InputError&) {
      return "it left no log; the run's folder must be on a file system that the nodes share";
    }
  }

 private:
  static bool IsJobId(std::string_view text) {
    return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
  }

  // Slurm expands a percent sign anywhere in the path, and has no way to spell a backslash.
  std::string LogPattern() const {
    const std::string folder = spool_.folder().string();
    if (folder.find('\\') != std::string::npos) return "/dev/null";
    return ReplaceAll(folder, "%", "%%") + "/slurm-%j.log";
  }

  // scancel takes one cluster at a time.
  void Scancel(const std::vector<std::string>& jobs) const {
    for (const std::string_view cluster : Split(clusters_, ',')) ScancelOn(cluster, jobs);
  }

  void ScancelOn(std::string_view cluster, std::vector<std::string> argv) const {
    if (!cluster.empty()) argv.insert(argv.begin(), fmt::format("--clusters={}", cluster));
    argv.insert(argv.begin(), {"scancel", "--quiet", user_, "--name=" + name_});
    std::string complaint;
    try {
      const ProcessResult result = RunSlurm(std::move(argv));
      if (!result.status.ok()) complaint = ComplaintOf(result);
    } catch (const EnvironmentError& error) {
      complaint = error.what();
    }
    if (!complaint.empty()) LogWarning("`scancel --name={}` failed: {}", name_, complaint);
  }

  const Spool spool_;
  const std::string name_;
  const std::string user_ = fmt::format("--user={}", ::getuid());
  const std::vector<std::string> command_;
  const SlurmOptions options_;
  const std::string clusters_;  // With commas between them.
};

}  // namespace

std::unique_ptr<Launcher> MakeSlurmLauncher(const Spool& spool, std::vector<std::string> command,
                                            const SlurmOptions& options) {
  return std::make_unique<SlurmLauncher>(spool, std::move(command), options);
}

}  // namespace sce
