#include "rag/database.h"

#include <rocksdb/write_batch.h>

#include "rag/rocks.h"

namespace sce {

Database::Database(const std::filesystem::path& folder, Access access)
    : folder_(folder), flushes_(access != Access::kSnapshot) {
  rocksdb::Options options = StoreOptions();
  options.create_if_missing = options.error_if_exists = access == Access::kCreate;
  rocksdb::DB* database = nullptr;
  // A secondary instance would keep only its info log in the second folder, and there is none.
  ThrowIfFailed(access == Access::kSnapshot
                    ? rocksdb::DB::OpenAsSecondary(options, folder.string(),
                                                   folder.string() + ".reader", &database)
                    : rocksdb::DB::Open(options, folder.string(), &database),
                folder_);
  rocks_.reset(database);
  // The owner may have turned a log into a table between the reading of the two.
  if (access == Access::kSnapshot) ThrowIfFailed(rocks_->TryCatchUpWithPrimary(), folder_);
}

Database::~Database() {
  // Spares the next reader a replay of the log, which still has everything if this fails.
  if (flushes_) rocks_->Flush({}).PermitUncheckedError();
}

std::optional<std::string> Database::Get(const std::string& key) const {
  std::string value;
  const rocksdb::Status status = rocks_->Get(rocksdb::ReadOptions(), key, &value);
  if (status.IsNotFound()) return std::nullopt;
  ThrowIfFailed(status, folder_);
  return value;
}

void Database::Scan(const std::string& prefix, Order order, const Visitor& visit) const {
  const std::unique_ptr<rocksdb::Iterator> at(rocks_->NewIterator(rocksdb::ReadOptions()));
  const bool ascending = order == Order::kAscending;
  ascending ? at->Seek(prefix) : at->SeekForPrev(prefix + '\xff');
  for (; at->Valid() && at->key().starts_with(prefix); ascending ? at->Next() : at->Prev()) {
    if (!visit(at->key().ToStringView().substr(prefix.size()), at->value().ToStringView())) break;
  }
  ThrowIfFailed(at->status(), folder_);
}

void Database::Apply(const Changes& changes) {
  rocksdb::WriteBatch batch;
  for (const auto& [key, value] : changes) {
    ThrowIfFailed(value ? batch.Put(key, *value) : batch.Delete(key), folder_);
  }
  const rocksdb::Status status = rocks_->Write(rocksdb::WriteOptions(), &batch);
  if (!status.ok()) flushes_ = false;
  ThrowIfFailed(status, folder_);
}

}  // namespace sce
