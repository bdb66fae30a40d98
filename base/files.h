// Reading and writing whole files. All functions are thread-safe.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace sce {

inline constexpr int64_t kDefaultMaxFileBytes = int64_t{64} << 20;

// The file's bytes. Throws InputError if it is missing, unreadable or larger than `max_bytes`.
std::string ReadFile(const std::filesystem::path& path, int64_t max_bytes = kDefaultMaxFileBytes);

// The file as PlainText. Throws as ReadFile does, and unless it is UTF-8 text, with or without a
// byte order mark.
std::string ReadText(const std::filesystem::path& path, int64_t max_bytes = kDefaultMaxFileBytes);

// Creates missing folders, then replaces the file by rename: readers see the old or the new
// content, also after kill -9. Throws EnvironmentError.
void WriteFileAtomically(const std::filesystem::path& path, std::string_view content);

// Creates the folder and its parents. Throws EnvironmentError.
void CreateDirectories(const std::filesystem::path& path);

// Throws EnvironmentError if `message`, which is another program's, says that a disk, a quota or
// the limit on a file's size is used up. Such a failure says nothing about that program's input.
void ThrowIfOutOfSpace(std::string_view message);

// A private folder below TMPDIR that is removed, with its content, when this goes out of scope.
class TempDir {
 public:
  explicit TempDir(std::string_view prefix = "sce");
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace sce
