#include "rag/rocks.h"

#include <fmt/core.h>
#include <rocksdb/listener.h>

#include "base/error.h"

namespace sce {
namespace {

// RocksDB's own log file fails an assertion when it is written to after the disk was full.
class NoInfoLog : public rocksdb::Logger {
 public:
  using rocksdb::Logger::Logv;
  void Logv(const char* /*format*/, va_list /*arguments*/) override {}
};

// After a failed write the command ends, and the next one recovers from the write-ahead log.
class NoAutomaticRecovery : public rocksdb::EventListener {
 public:
  void OnErrorRecoveryBegin(rocksdb::BackgroundErrorReason /*reason*/, rocksdb::Status /*error*/,
                            bool* recover) override {
    *recover = false;
  }
};

}  // namespace

rocksdb::Options StoreOptions() {
  rocksdb::Options options;
  options.info_log = std::make_shared<NoInfoLog>();
  options.listeners = {std::make_shared<NoAutomaticRecovery>()};
  options.max_bgerror_resume_count = 0;
  options.stats_dump_period_sec = 0;
  options.max_file_opening_threads = 1;
  options.allow_fallocate = false;  // Or an empty history takes 70 MB while it is open.
  // With every file held open, a reader outlives the owner's compactions.
  options.max_open_files = -1;
  // The default silently drops all that follows a damaged part of the write-ahead log.
  options.wal_recovery_mode = rocksdb::WALRecoveryMode::kTolerateCorruptedTailRecords;
  return options;
}

bool MeansDamage(const rocksdb::Status& status) {
  return status.IsCorruption() || status.IsNotFound() || status.IsPathNotFound() ||
         status.IsInvalidArgument();
}

void ThrowIfFailed(const rocksdb::Status& status, const std::filesystem::path& folder) {
  if (status.ok()) return;
  throw EnvironmentError(fmt::format(
      "{}: {}; {}", folder.string(), status.ToString(),
      MeansDamage(status)
          ? "the history is damaged, and is repaired by the next sce that has it alone and may "
            "write to it"
          : "check its permissions and free space, or give another --history"));
}

}  // namespace sce
