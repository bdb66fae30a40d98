// The folder that holds one run. docs/formats.md describes its files.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "base/descriptor.h"
#include "base/json_file.h"
#include "run/run_request.h"

namespace sce {

// Holds the folder's lock for as long as it lives. Const methods are thread-safe.
class RunDirectory {
 public:
  // Creates the folder if need be. Throws EnvironmentError if another process is using it.
  explicit RunDirectory(const std::filesystem::path& path);

  static bool HoldsRun(const std::filesystem::path& path);
  // `stem`, or the first of stem-2, stem-3, ... that does not exist. Creates it.
  static std::filesystem::path CreateUnique(const std::filesystem::path& stem);
  // The run below `parent` that was begun last.
  static std::optional<std::filesystem::path> Latest(const std::filesystem::path& parent);
  // Throws InputError if the folder holds no run, or one of a newer format.
  static RunRequest ReadRequest(const std::filesystem::path& path);
  // The first of the run's problem files that has changed or gone since the run began.
  static std::optional<std::filesystem::path> ChangedProblemFile(const std::filesystem::path& path);
  // Where the run keeps its copy of its problem file number `id`.
  static std::filesystem::path ProblemCopy(const std::filesystem::path& path, int id,
                                           const std::filesystem::path& original);

  // Makes this a run. It sees the history up to `history_id`, also when it is resumed. Throws
  // InputError if that would overwrite anything.
  void Begin(const RunRequest& request, uint64_t history_id) const;
  uint64_t HistoryId() const;

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path journal() const { return path_ / "journal.jsonl"; }
  std::filesystem::path results() const { return path_ / "results.json"; }
  // Such as "kernels/023_Softmax", relative to the folder.
  static std::string KernelStem(const Problem& problem);

 private:
  std::filesystem::path path_;
  Descriptor lock_;
};

}  // namespace sce
