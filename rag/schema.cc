#include "rag/schema.h"

#include <fmt/core.h>

#include <charconv>
#include <ctime>

#include "base/error.h"
#include "base/hash.h"
#include "rag/embedding.h"
#include "rag/kernel_reading.h"
#include "rag/record.h"

namespace sce::schema {
namespace {

constexpr const char* kSeen = "seen/";
constexpr const char* kWins = "win/";

// What makes two records the same trial. An export without sources keeps all of it.
std::string ContentDigest(const pb::Record& record) {
  pb::Record content;
  content.mutable_problem()->set_key(record.problem().key());
  content.mutable_problem()->set_precision(record.problem().precision());
  content.mutable_device()->set_name(record.device().name());
  *content.mutable_strategy() = record.strategy();
  *content.mutable_metrics() = record.metrics();
  content.set_outcome(record.outcome());
  content.set_failure(record.failure());
  content.set_project(record.project());
  return Digest(CanonicalBytes(content));
}

// From the problem's regions, or else from the kernel that it started with.
Traits TraitsOfRecord(const pb::Record& record, const Database& store,
                      const Database::Changes& changes) {
  if (!record.problem().regions().empty()) return TraitsOf(record.problem());
  const std::string key = kSources + record.initial_digest();
  const auto text = changes.contains(key) ? changes.at(key) : store.Get(key);
  const auto kernel = ReadKernel(text.value_or(""));
  return kernel ? kernel->traits : Traits();
}

pb::IndexEntry EntryFor(const pb::Record& record, const Traits& its_traits) {
  pb::IndexEntry entry;
  entry.set_first_record(record.id());
  entry.set_family(record.problem().family());
  const std::vector<float> traits = Embed(its_traits);
  entry.mutable_traits()->Add(traits.begin(), traits.end());
  const auto describe = [&](const pb::RegionShape& shape, pb::IndexEntry::Region& region) {
    const std::vector<float> embedding = Embed(shape, record.problem().precision());
    region.set_kind(shape.kind());
    region.mutable_embedding()->Add(embedding.begin(), embedding.end());
  };
  for (const pb::RegionShape& shape : record.problem().regions())
    describe(shape, *entry.add_regions());
  for (const pb::RegionResult& each : record.region_results())
    describe(each.shape(), *entry.add_results());
  return entry;
}

bool WillHave(const Database& store, const Database::Changes& changes, const std::string& key) {
  const auto change = changes.find(key);
  return change != changes.end() ? change->second.has_value() : store.Get(key).has_value();
}

// Records must come in the order of their ids.
void IndexRecord(const pb::Record& record, const Database& store, Database::Changes& changes) {
  if (!IsWin(record)) return;
  const std::string problem = Digest(CanonicalBytes(record.problem()));
  changes[WinsPrefix(problem) + Encode(record.id())] = "";
  if (!WillHave(store, changes, kEntries + problem)) {
    changes[kEntries + problem] =
        EntryFor(record, TraitsOfRecord(record, store, changes)).SerializeAsString();
  }
}

void MoveSourceOut(std::string& source, std::string& digest, const Database& store,
                   Database::Changes& changes) {
  if (source.empty()) return;
  digest = Digest(source);
  if (!WillHave(store, changes, kSources + digest)) changes[kSources + digest] = source;
  source.clear();
}

}  // namespace

std::string WinsPrefix(std::string_view problem) { return fmt::format("{}{}/", kWins, problem); }

std::string Encode(uint64_t number) { return fmt::format("{:016x}", number); }

uint64_t Decode(std::string_view digits) {
  uint64_t number = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), number, 16);
  return number;
}

uint64_t NumberAt(const Database& store, const char* key) {
  return Decode(store.Get(key).value_or(""));
}

void RefuseNewerFormat(uint64_t format, const std::filesystem::path& folder) {
  if (format <= kFormat) return;
  throw InputError(fmt::format(
      "{}: a newer sce wrote this history, in format {}; update sce, or give another --history",
      folder.string(), format));
}

void Parse(std::string_view bytes, google::protobuf::Message& message) {
  if (!message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    throw EnvironmentError("the history is damaged: move it aside, or give another --history");
  }
}

int Append(std::span<const pb::Record> records, Database& store) {
  const uint64_t id_before = NumberAt(store, kLastIdKey);
  uint64_t id = id_before;
  Database::Changes changes;
  for (pb::Record record : records) {
    // Also for a record that is skipped, since a later one may name its source by digest alone.
    MoveSourceOut(*record.mutable_initial_source(), *record.mutable_initial_digest(), store,
                  changes);
    MoveSourceOut(*record.mutable_optimized_source(), *record.mutable_optimized_digest(), store,
                  changes);
    const std::string seen = kSeen + ContentDigest(record);
    if (WillHave(store, changes, seen)) continue;
    changes[seen] = "";
    record.set_id(++id);
    if (record.unix_time_s() == 0 && !record.starter()) record.set_unix_time_s(std::time(nullptr));
    IndexRecord(record, store, changes);
    changes[kRecords + Encode(id)] = record.SerializeAsString();
  }
  if (id != id_before) changes[kLastIdKey] = Encode(id);
  if (!changes.empty()) store.Apply(changes);
  return static_cast<int>(id - id_before);
}

void RebuildIndex(Database& store) {
  Database::Changes changes;
  for (const std::string prefix : {kEntries, kWins}) {
    store.Scan(prefix, Database::Order::kAscending, [&](std::string_view key, std::string_view) {
      changes[prefix + std::string(key)] = std::nullopt;
      return true;
    });
  }
  pb::Record record;
  store.Scan(kRecords, Database::Order::kAscending, [&](std::string_view, std::string_view bytes) {
    Parse(bytes, record);
    IndexRecord(record, store, changes);
    return true;
  });
  changes[kEmbeddingKey] = Encode(kEmbeddingVersion);
  store.Apply(changes);
}

}  // namespace sce::schema
