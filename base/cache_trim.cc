#include "base/cache_trim.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <vector>

namespace sce {

void TrimCacheFolder(const std::filesystem::path& folder, int64_t most_bytes) {
  namespace fs = std::filesystem;
  struct Entry {
    fs::file_time_type used = fs::file_time_type::min();
    int64_t bytes = 0;
    std::vector<fs::path> files;
  };
  std::map<fs::path, Entry> by_stem;
  int64_t total_bytes = 0;
  std::error_code error;
  for (fs::directory_iterator file(folder, error); file != fs::directory_iterator();
       file.increment(error)) {
    const auto bytes = static_cast<int64_t>(file->file_size(error));
    if (error) continue;
    Entry& entry = by_stem[file->path().stem()];
    entry.used = std::max(entry.used, file->last_write_time(error));
    entry.bytes += bytes;
    entry.files.push_back(file->path());
    total_bytes += bytes;
  }

  std::multimap<fs::file_time_type, const Entry*> by_age;
  for (const auto& [stem, entry] : by_stem) by_age.emplace(entry.used, &entry);
  const fs::file_time_type recent = fs::file_time_type::clock::now() - std::chrono::hours(24);
  for (const auto& [used, entry] : by_age) {
    if (total_bytes <= most_bytes || used > recent) break;
    for (const fs::path& file : entry->files) fs::remove(file, error);
    total_bytes -= entry->bytes;
  }
}

}  // namespace sce
