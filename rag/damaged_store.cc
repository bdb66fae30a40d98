#include "rag/damaged_store.h"

#include <fmt/core.h>
#include <rocksdb/sst_file_reader.h>

#include <algorithm>
#include <set>

#include "base/files.h"
#include "rag/database.h"
#include "rag/rocks.h"

namespace sce {
namespace {

using RocksIterator = std::unique_ptr<rocksdb::Iterator>;

// Oldest first, since RocksDB numbers them.
std::vector<std::filesystem::path> StoreFiles(const std::filesystem::path& folder,
                                              std::string_view extension) {
  std::vector<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() == extension) files.push_back(absolute(entry.path()));
  }
  std::ranges::sort(files, {}, [](const std::filesystem::path& file) {
    return std::pair(file.native().size(), file.native());
  });
  return files;
}

// Null if its index is damaged, or it was never finished.
std::unique_ptr<rocksdb::SstFileReader> OpenTable(const std::filesystem::path& file) {
  auto table = std::make_unique<rocksdb::SstFileReader>(StoreOptions());
  const rocksdb::Status status = table->Open(file.string());
  if (MeansDamage(status)) return nullptr;
  ThrowIfFailed(status, file);
  return table;
}

// A manifest that was cut short is a valid one of an older state. The tables that a killed flush or
// compaction leaves are unlisted too, but they hold nothing new.
rocksdb::Status CheckUnlistedTables(rocksdb::DB& store, const std::filesystem::path& folder) {
  std::vector<rocksdb::LiveFileMetaData> live;
  store.GetLiveFilesMetaData(&live);
  std::set<std::filesystem::path> listed;
  for (const auto& table : live) listed.insert(std::filesystem::path(table.name).filename());
  std::string value;
  for (const std::filesystem::path& file : StoreFiles(folder, ".sst")) {
    const auto table = listed.contains(file.filename()) ? nullptr : OpenTable(file);
    if (table == nullptr) continue;
    const RocksIterator at(table->NewIterator({}));
    for (at->SeekToFirst(); at->Valid(); at->Next()) {
      if (!store.Get({}, at->key(), &value).IsNotFound()) continue;
      return rocksdb::Status::Corruption("the manifest lacks " + file.filename().string());
    }
  }
  return rocksdb::Status::OK();
}

}  // namespace

std::string FindDamage(const std::filesystem::path& folder) {
  // RocksDB's own lock: files that an owner is replacing would look damaged.
  const auto unlock = [](rocksdb::FileLock* lock) {
    rocksdb::Env::Default()->UnlockFile(lock).PermitUncheckedError();
  };
  rocksdb::FileLock* lock = nullptr;
  ThrowIfFailed(rocksdb::Env::Default()->LockFile((folder / "LOCK").string(), &lock), folder);
  const std::unique_ptr<rocksdb::FileLock, decltype(unlock)> locked(lock, unlock);

  rocksdb::DB* opened = nullptr;
  rocksdb::Status status = rocksdb::DB::OpenForReadOnly(StoreOptions(), folder.string(), &opened);
  const std::unique_ptr<rocksdb::DB> store(opened);
  if (status.ok()) status = store->VerifyChecksum();
  if (status.ok()) status = CheckUnlistedTables(*store, folder);
  if (MeansDamage(status)) return status.ToString();
  ThrowIfFailed(status, folder);
  return "";
}

struct DamagedStore::State {
  const TempDir scratch{"sce-history"};
  std::vector<std::unique_ptr<rocksdb::SstFileReader>> tables;
  std::unique_ptr<rocksdb::DB> logs;
};

DamagedStore::DamagedStore(const std::filesystem::path& folder)
    : state_(std::make_unique<State>()) {
  for (const std::filesystem::path& file : StoreFiles(folder, ".sst")) {
    if (auto table = OpenTable(file)) state_->tables.push_back(std::move(table));
  }
  // RocksDB offers no reader for a log. An empty store replays those with numbers above its own.
  const std::filesystem::path empty = state_->scratch.path() / "store";
  { const Database created(empty, Database::Access::kCreate); }
  int number = 100'000;
  for (const std::filesystem::path& file : StoreFiles(folder, ".log")) {
    create_symlink(file, empty / fmt::format("{}.log", ++number));
  }
  rocksdb::Options options = StoreOptions();
  options.wal_recovery_mode = rocksdb::WALRecoveryMode::kSkipAnyCorruptedRecords;
  rocksdb::DB* logs = nullptr;
  ThrowIfFailed(rocksdb::DB::OpenForReadOnly(options, empty.string(), &logs), folder);
  state_->logs.reset(logs);
}

DamagedStore::~DamagedStore() = default;

std::vector<std::string> DamagedStore::ValuesOf(const std::string& key) const {
  std::vector<std::string> values;
  if (std::string value; state_->logs->Get({}, key, &value).ok()) values.push_back(value);
  for (const auto& table : state_->tables) {
    const RocksIterator at(table->NewIterator({}));
    at->Seek(key);
    if (at->Valid() && at->key() == key) values.push_back(at->value().ToString());
    if (!MeansDamage(at->status())) ThrowIfFailed(at->status(), "a table of the history");
  }
  return values;
}

}  // namespace sce
