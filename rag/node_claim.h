// Keeps a history to one node at a time. On a shared file system a lock may hold only within a
// node, and RocksDB cannot be opened from two.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "base/ticker.h"

namespace sce {

std::string HostName();

// Throws EnvironmentError if a process on another node has claimed the folder within the last
// minute.
void RefuseClaimOfAnotherNode(const std::filesystem::path& folder);

// Renews its claim for as long as it lives. One that kill -9 leaves behind lapses by itself.
class NodeClaim {
 public:
  explicit NodeClaim(const std::filesystem::path& folder);
  ~NodeClaim();

 private:
  const std::filesystem::path file_;
  std::optional<Ticker> renewal_;
};

}  // namespace sce
