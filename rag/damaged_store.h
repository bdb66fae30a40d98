// Finds damage in a Database's files, and reads what is left of them. Neither changes the files.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

namespace sce {

// What is wrong with the store, or "". It reads every file. Ask before opening it as its owner,
// which deletes the files that a damaged manifest does not list. Throws EnvironmentError if the
// store cannot be read or another process owns it.
std::string FindDamage(const std::filesystem::path& folder);

// Reads each table and write-ahead log on its own, so it needs no manifest, and a damaged block
// costs only the keys in it. For one thread at a time. Throws EnvironmentError.
class DamagedStore {
 public:
  explicit DamagedStore(const std::filesystem::path& folder);
  ~DamagedStore();

  // Every value that a file still has for `key`, old or new, in no order.
  std::vector<std::string> ValuesOf(const std::string& key) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sce
