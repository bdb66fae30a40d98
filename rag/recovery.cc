#include "rag/recovery.h"

#include <algorithm>

#include "base/log.h"
#include "rag/damaged_store.h"
#include "rag/schema.h"

namespace sce {
namespace {

// Ids have no gaps. Where the last one was lost too, a gap of this length is taken for the end.
constexpr uint64_t kLongestGap = 10'000;
constexpr size_t kRecoveredAtOnce = 1000;

uint64_t LargestNumberAt(const DamagedStore& damaged, const char* key) {
  uint64_t largest = 0;
  for (const std::string& value : damaged.ValuesOf(key)) {
    largest = std::max(largest, schema::Decode(value));
  }
  return largest;
}

// Records and sources never change, so any copy of one is right.
std::optional<pb::Record> RecoverRecord(const DamagedStore& damaged, uint64_t id) {
  const auto any_value = [&](const std::string& key) {
    const std::vector<std::string> values = damaged.ValuesOf(key);
    return values.empty() ? std::string() : values.front();
  };
  pb::Record record;
  if (!record.ParseFromString(any_value(schema::kRecords + schema::Encode(id))) ||
      record.id() != id) {
    return std::nullopt;
  }
  record.set_initial_source(any_value(schema::kSources + record.initial_digest()));
  record.set_optimized_source(any_value(schema::kSources + record.optimized_digest()));
  return record;
}

// Returns how many it copied, as "12 of 14".
std::string CopyRecords(const std::filesystem::path& from, Database& into) {
  const DamagedStore damaged(from);
  schema::RefuseNewerFormat(LargestNumberAt(damaged, schema::kFormatKey), from.parent_path());
  uint64_t last_id = LargestNumberAt(damaged, schema::kLastIdKey);
  std::vector<pb::Record> records;
  int copied = 0;
  for (uint64_t id = 1; id <= last_id + kLongestGap; ++id) {
    std::optional<pb::Record> record = RecoverRecord(damaged, id);
    if (!record) continue;
    last_id = std::max(last_id, id);
    records.push_back(*std::move(record));
    if (records.size() < kRecoveredAtOnce) continue;
    copied += schema::Append(records, into);
    records.clear();
  }
  copied += schema::Append(records, into);
  return fmt::format("{} of {}", copied, last_id > 0 ? std::to_string(last_id) : "its");
}

}  // namespace

void PrepareStore(const std::filesystem::path& store) {
  const auto beside = [&](const std::string& suffix) {
    return std::filesystem::path(store.string() + suffix);
  };
  // A new store is written as the first, and renamed to the second once it is whole.
  const std::filesystem::path partial = beside(".partial");
  const std::filesystem::path ready = beside(".ready");
  const bool has_files = exists(store) && !is_empty(store);
  if (!has_files && exists(ready)) return rename(ready, store);
  const std::string damage = has_files ? FindDamage(store) : "";
  if (has_files && damage.empty()) return;

  remove_all(partial);
  remove_all(ready);
  std::string recovered;
  {
    Database fresh(partial, Database::Access::kCreate);
    if (has_files) recovered = CopyRecords(store, fresh);
  }
  rename(partial, ready);
  if (has_files) {
    std::filesystem::path kept = beside(".damaged");
    for (int number = 2; exists(kept); ++number) kept = beside(fmt::format(".damaged-{}", number));
    rename(store, kept);
    LogWarning("the history was damaged ({}). {} records are recovered, and its files are in {}",
               damage, recovered, kept.string());
  }
  rename(ready, store);
}

}  // namespace sce
