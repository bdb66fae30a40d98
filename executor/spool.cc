#include "executor/spool.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>
#include <thread>

#include "base/error.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/json_file.h"

namespace sce {
namespace {

// Sorted, and without files that are still being written.
std::vector<std::filesystem::path> SpooledIn(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files;
  std::error_code error;
  for (std::filesystem::directory_iterator each(folder, error), end; !error && each != end;
       each.increment(error)) {
    if (!each->path().filename().string().starts_with('.')) files.push_back(each->path());
  }
  std::ranges::sort(files);
  return files;
}

std::optional<std::string> ReadSpooled(const std::filesystem::path& file) {
  if (std::ranges::count(SpooledIn(file.parent_path()), file) == 0) return std::nullopt;
  try {
    return ReadFile(file);
  } catch (const InputError&) {  // It has gone, or has just been replaced.
    return std::nullopt;
  }
}

std::optional<nlohmann::json> ParseSpooled(const std::filesystem::path& file) {
  nlohmann::json json = nlohmann::json::parse(ReadSpooled(file).value_or(""), nullptr, false);
  if (!json.is_object()) return std::nullopt;
  return std::optional<nlohmann::json>(std::in_place, std::move(json));
}

void WriteSpooled(const std::filesystem::path& file, const nlohmann::json& json) {
  WriteFileAtomically(file, json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

std::string RandomDigits() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

}  // namespace

Spool::Spool(const std::filesystem::path& folder)
    : folder_(std::filesystem::weakly_canonical(std::filesystem::absolute(folder))) {}

std::string Spool::Open(SpoolSettings settings) const {
  const std::filesystem::path file = folder_ / "settings.json";
  // A copy of a run's folder must not take the jobs of the original.
  const std::string stem = "sce-" + Digest(folder_.string()).substr(0, 8) + "-";
  settings.name = std::filesystem::exists(file) ? Settings().name : "";
  if (!settings.name.starts_with(stem)) settings.name = stem + RandomDigits().substr(0, 8);
  WriteSpooled(file, {{"format", kRunFormat},
                      {"name", settings.name},
                      {"on_gpu", settings.on_gpu},
                      {"compile_helpers", settings.compile_helpers},
                      {"linger_s", settings.linger_s}});
  // Whoever lists a folder makes it first, or its absence would be cached.
  for (const char* name : {"jobs", "replies"}) CreateDirectories(folder_ / name);
  Pulse();
  return settings.name;
}

void Spool::Close() const {
  std::error_code ignored;
  for (const char* name : {"pulse", "replies", "files"}) {
    std::filesystem::remove_all(folder_ / name, ignored);
  }
  for (const std::filesystem::path& job : SpooledIn(folder_ / "jobs")) {
    std::filesystem::remove_all(job / "requests", ignored);
  }
}

SpoolSettings Spool::Settings() const {
  const RunJson json = ReadRunJson(folder_ / "settings.json");
  return {json.value("name", ""), json.value("on_gpu", false), json.value("compile_helpers", 0),
          json.value("linger_s", 0.0)};
}

void Spool::Pulse() const { WriteFileAtomically(folder_ / "pulse", RandomDigits()); }

std::optional<std::string> Spool::ReadPulse() const { return ReadSpooled(folder_ / "pulse"); }

void Spool::Report(const std::string& job, const nlohmann::json& status) const {
  CreateDirectories(FolderOf(job) / "requests");
  WriteSpooled(FolderOf(job) / "status.json", status);
}

std::optional<nlohmann::json> Spool::StatusOf(const std::string& job) const {
  if (std::ranges::count(SpooledIn(folder_ / "jobs"), FolderOf(job)) == 0) return std::nullopt;
  return ParseSpooled(FolderOf(job) / "status.json");
}

void Spool::Dismiss(const std::string& job) const {
  WriteFileAtomically(FolderOf(job) / "dismissed", "");
}

bool Spool::IsDismissed(const std::string& job) const {
  return ReadSpooled(FolderOf(job) / "dismissed").has_value();
}

void Spool::Post(const std::string& job, const std::string& id,
                 const nlohmann::json& request) const {
  WriteSpooled(FolderOf(job) / "requests" / (id + ".json"), request);
}

std::optional<std::pair<std::string, nlohmann::json>> Spool::NextRequest(
    const std::string& job) const {
  for (const std::filesystem::path& file : SpooledIn(FolderOf(job) / "requests")) {
    if (auto request = ParseSpooled(file)) return std::pair(file.stem().string(), *request);
  }
  return std::nullopt;
}

void Spool::Answer(const std::string& job, const std::string& id,
                   const nlohmann::json& reply) const {
  WriteSpooled(folder_ / "replies" / fmt::format("{}@{}.json", id, job), reply);
  std::error_code ignored;
  std::filesystem::remove(FolderOf(job) / "requests" / (id + ".json"), ignored);
}

std::vector<SpooledReply> Spool::Replies() const {
  std::vector<SpooledReply> replies;
  for (const std::filesystem::path& file : SpooledIn(folder_ / "replies")) {
    const std::string stem = file.stem();
    const size_t at = stem.find('@');
    if (at != std::string::npos) replies.push_back({stem.substr(0, at), stem.substr(at + 1), file});
  }
  return replies;
}

std::optional<nlohmann::json> Spool::Take(const SpooledReply& reply) {
  std::optional<nlohmann::json> json = ParseSpooled(reply.file);
  std::error_code ignored;
  if (!json || !std::filesystem::remove(reply.file, ignored)) return std::nullopt;
  return json;
}

std::filesystem::path Spool::Share(const std::filesystem::path& file) const {
  const std::string bytes = ReadFile(file);
  std::filesystem::path copy = folder_ / "files" / Digest(bytes) / file.filename();
  if (!std::filesystem::exists(copy)) WriteFileAtomically(copy, bytes);
  return copy;
}

void NapSince(std::chrono::steady_clock::time_point began) {
  using std::chrono::microseconds;
  const auto waited = duration_cast<microseconds>(std::chrono::steady_clock::now() - began);
  std::this_thread::sleep_for(std::clamp(waited / 32, microseconds(500), microseconds(50'000)));
}

}  // namespace sce
