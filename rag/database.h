// An ordered map on disk, kept by RocksDB.
#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace rocksdb {
class DB;
}

namespace sce {

// Thread-safe. Every method throws EnvironmentError if RocksDB fails.
class Database {
 public:
  enum class Access : uint8_t {
    kCreate,    // Makes a new one in a folder that does not exist, and owns it.
    kOwner,     // Writes to one that exists. The caller sees to it that there is only one.
    kSnapshot,  // Reads what is there now, also while an owner writes.
  };
  enum class Order : uint8_t { kAscending, kDescending };
  // An empty optional deletes its key.
  using Changes = std::map<std::string, std::optional<std::string>>;
  // Gets the key without its prefix. Returns whether to go on.
  using Visitor = std::function<bool(std::string_view key, std::string_view value)>;

  Database(const std::filesystem::path& folder, Access access);
  ~Database();

  std::optional<std::string> Get(const std::string& key) const;
  // `prefix` ends with '/'.
  void Scan(const std::string& prefix, Order order, const Visitor& visit) const;
  // All or none. They survive the death of the process.
  void Apply(const Changes& changes);

 private:
  std::filesystem::path folder_;
  std::atomic<bool> flushes_;  // On closing.
  std::unique_ptr<rocksdb::DB> rocks_;
};

}  // namespace sce
