#include "run/run_directory.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <cctype>
#include <cerrno>
#include <nlohmann/json.hpp>
#include <system_error>

#include "base/error.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/json_file.h"
#include "strategy/schedule/strategy_proto.h"

namespace sce {
namespace {

constexpr const char* kRunFile = "run.json";
constexpr const char* kRunConfigFile = "run-config.yaml";
constexpr size_t kLongestFileStem = 80;

// Nothing if it cannot be read, which the problem's own result reports.
std::optional<std::string> ReadIfPossible(const std::filesystem::path& file) {
  try {
    return ReadFile(file);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace

RunDirectory::RunDirectory(const std::filesystem::path& path) : path_(path) {
  CreateDirectories(path_);
  lock_ = Descriptor(::open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // Some network file systems have no locks; a run must still work there.
  if (::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw EnvironmentError(fmt::format(
        "{}: another sce is running in this folder; wait for it, or choose another --out",
        path_.string()));
  }
}

bool RunDirectory::HoldsRun(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path / kRunFile, ignored);
}

std::filesystem::path RunDirectory::CreateUnique(const std::filesystem::path& stem) {
  CreateDirectories(std::filesystem::absolute(stem).parent_path());
  std::filesystem::path path = stem;
  for (int number = 2; !std::filesystem::create_directory(path); ++number) {
    path = fmt::format("{}-{}", stem.string(), number);
  }
  return path;
}

std::optional<std::filesystem::path> RunDirectory::Latest(const std::filesystem::path& parent) {
  const auto begun = [](const std::filesystem::path& run) {
    return std::filesystem::last_write_time(run / kRunFile);
  };
  std::optional<std::filesystem::path> latest;
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(parent, missing)) {
    if (HoldsRun(entry) && (!latest || begun(entry) > begun(*latest))) latest = entry.path();
  }
  return latest;
}

void RunDirectory::Begin(const RunRequest& request, uint64_t history_id) const {
  for (const char* name : {kRunFile, "results.json", "journal.jsonl", "kernels"}) {
    if (!std::filesystem::exists(path_ / name)) continue;
    throw InputError(fmt::format(
        "{} already holds {}; add --resume to go on with that run, or choose another --out",
        path_.string(), name));
  }
  const ProblemSelection& selection = request.selection;
  RunJson run = {{"format", kRunFormat},           {"command", request.command},
                 {"suite", selection.suite},       {"suite_dir", selection.suite_dir.string()},
                 {"problems", selection.problems}, {"files", RunJson::array()},
                 {"strategies", RunJson::array()}, {"history_id", history_id}};
  if (selection.frozen_weights) run["frozen_weights"] = true;
  int id = 0;
  for (const std::filesystem::path& file : selection.files) {
    const std::optional<std::string> bytes = ReadIfPossible(file);
    run["files"].push_back({{"path", file.string()}, {"digest", Digest(bytes.value_or(""))}});
    ++id;
    if (bytes) WriteFileAtomically(ProblemCopy(path_, id, file), *bytes);
  }
  for (const GivenStrategy& given : request.strategies) {
    run["strategies"].push_back(
        {{"problem", given.problem}, {"strategy", RunJson::parse(StrategyToJson(given.genes))}});
    if (given.written) {
      run["strategies"].back().update(
          {{"language", given.written->language()}, {"source", given.written->source}});
    }
  }
  WriteFileAtomically(path_ / kRunConfigFile, ToYaml(request.config));
  WriteFileAtomically(path_ / kRunFile, FormatRunJson(run));  // Last: it marks a run.
}

RunRequest RunDirectory::ReadRequest(const std::filesystem::path& path) {
  if (!HoldsRun(path)) {
    throw InputError(fmt::format("{}: no run here ({} is missing); give the folder of an `sce run`",
                                 path.string(), kRunFile));
  }
  const RunJson run = ReadRunJson(path / kRunFile);
  RunRequest request;
  try {
    run.at("command").get_to(request.command);
    run.at("suite").get_to(request.selection.suite);
    request.selection.suite_dir = run.at("suite_dir").get<std::string>();
    run.at("problems").get_to(request.selection.problems);
    request.selection.frozen_weights = run.value("frozen_weights", false);
    for (const RunJson& file : run.at("files")) {
      request.selection.files.emplace_back(file.at("path").get<std::string>());
    }
    for (const RunJson& given : run.at("strategies")) {
      request.strategies.push_back(
          {given.at("problem").get<int>(), StrategyFromJson(given.at("strategy").dump())});
      if (given.contains("source")) {
        request.strategies.back().written = {given.at("source").get<std::string>(),
                                             given.at("language") == "triton"};
      }
    }
  } catch (const RunJson::exception& error) {
    throw InputError(fmt::format("{}: damaged: {}", (path / kRunFile).string(), error.what()));
  }
  request.config = DefaultConfig();
  ApplyConfigFile(path / kRunConfigFile, request.config);
  return request;
}

std::optional<std::filesystem::path> RunDirectory::ChangedProblemFile(
    const std::filesystem::path& path) {
  for (const RunJson& file : ReadRunJson(path / kRunFile).value("files", RunJson::array())) {
    const std::filesystem::path original = file.value("path", "");
    if (Digest(ReadIfPossible(original).value_or("")) != file.value("digest", "")) return original;
  }
  return std::nullopt;
}

std::filesystem::path RunDirectory::ProblemCopy(const std::filesystem::path& path, int id,
                                                const std::filesystem::path& original) {
  return path / "problems" / std::to_string(id) / original.filename();
}

uint64_t RunDirectory::HistoryId() const {
  return ReadRunJson(path_ / kRunFile).value("history_id", uint64_t{0});
}

std::string RunDirectory::KernelStem(const Problem& problem) {
  std::string name = problem.name.substr(0, kLongestFileStem);
  for (char& c : name) {
    if (std::isalnum(static_cast<unsigned char>(c)) == 0 && c != '-') c = '_';
  }
  return fmt::format("kernels/{:03}_{}", problem.id, name);
}

}  // namespace sce
