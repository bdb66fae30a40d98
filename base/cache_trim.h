// Keeps a cache on disk from growing without bound.
#pragma once

#include <cstdint>
#include <filesystem>

namespace sce {

// Removes the entries of `folder` that were used longest ago, until it holds at most `most_bytes`.
// An entry is the files with one stem, and the newest of them says when it was used. Those used in
// the last day stay, since a run may still need them. Thread-safe, and ignores all errors.
void TrimCacheFolder(const std::filesystem::path& folder, int64_t most_bytes);

}  // namespace sce
