// The folder through which a coordinator and its jobs talk. Every file appears by rename, and is
// found by listing its folder, which a network file system does not answer from a stale cache.
//
//   settings.json              how the jobs are to judge
//   pulse                      changes while a coordinator lives
//   jobs/JOB/status.json       changes while the job lives
//   jobs/JOB/requests/ID.json
//   jobs/JOB/dismissed
//   replies/ID@JOB.json
//   files/DIGEST/NAME          what requests refer to
#pragma once

#include <chrono>
#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

namespace sce {

struct SpoolSettings {
  std::string name;  // Of the jobs. It is unique to this folder.
  bool on_gpu = false;
  int compile_helpers = 0;
  double linger_s = 0;
};

struct SpooledReply {
  std::string id;
  std::string job;
  std::filesystem::path file;
};

// Thread-safe, and any number of processes may share a folder. What writes throws EnvironmentError.
class Spool {
 public:
  // Both sides write their sign of life this often.
  static constexpr std::chrono::milliseconds kBeat{500};

  explicit Spool(const std::filesystem::path& folder);

  // Keeps the name that the folder has, or else gives it one. Returns the name.
  std::string Open(SpoolSettings settings) const;
  // Ends the pulse, and removes all but the jobs' logs.
  void Close() const;
  // Throws InputError.
  SpoolSettings Settings() const;

  void Pulse() const;
  std::optional<std::string> ReadPulse() const;
  void Report(const std::string& job, const nlohmann::json& status) const;
  std::optional<nlohmann::json> StatusOf(const std::string& job) const;
  void Dismiss(const std::string& job) const;
  bool IsDismissed(const std::string& job) const;

  void Post(const std::string& job, const std::string& id, const nlohmann::json& request) const;
  // The request with the least id. It stays there until it is answered.
  std::optional<std::pair<std::string, nlohmann::json>> NextRequest(const std::string& job) const;
  void Answer(const std::string& job, const std::string& id, const nlohmann::json& reply) const;
  std::vector<SpooledReply> Replies() const;
  // Removes the reply. Nothing if another thread was first.
  static std::optional<nlohmann::json> Take(const SpooledReply& reply);

  // A copy of `file` that every job can read. Throws InputError if `file` is missing.
  std::filesystem::path Share(const std::filesystem::path& file) const;

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path FolderOf(const std::string& job) const { return folder_ / "jobs" / job; }

 private:
  std::filesystem::path folder_;
};

// Sleeps between looks at a spool: the longer since `began`, the longer the nap.
void NapSince(std::chrono::steady_clock::time_point began);

}  // namespace sce
