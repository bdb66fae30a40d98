// How sce uses RocksDB. Only for database.cc and damaged_store.cc.
#pragma once

#include <rocksdb/db.h>

#include <filesystem>

namespace sce {

// They never create a store, and write no file but the store's own.
rocksdb::Options StoreOptions();

// Whether the files' content is at fault, and not the machine.
bool MeansDamage(const rocksdb::Status& status);

// Throws EnvironmentError.
void ThrowIfFailed(const rocksdb::Status& status, const std::filesystem::path& folder);

}  // namespace sce
