#include "rag/history.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <mutex>
#include <set>
#include <thread>
#include <tuple>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/text.h"
#include "rag/embedding.h"
#include "rag/exchange.h"
#include "rag/node_claim.h"
#include "rag/recovery.h"
#include "rag/schema.h"

namespace sce {
namespace {

// How long to wait for an owner that is still creating or upgrading the store.
constexpr int kOpenAttempts = 300;
constexpr std::chrono::milliseconds kOpenRetryInterval{100};
constexpr size_t kMaxFailureBytes = 2000;

// Protocol Buffers write a string that is not UTF-8, and then refuse to read it.
pb::Record WithValidText(pb::Record record) {
  record.set_failure(Printable(record.failure().substr(0, kMaxFailureBytes)));
  pb::ProblemShape& problem = *record.mutable_problem();
  problem.set_key(Printable(problem.key()));
  problem.set_name(Printable(problem.name()));
  for (std::string& text : *record.mutable_strategy()->mutable_free_text()) text = Printable(text);
  for (std::string* source : {record.mutable_initial_source(), record.mutable_optimized_source()}) {
    *source = PlainText(*source);
  }
  return record;
}

}  // namespace

struct History::State {
  // True if this process now holds the lock, which the system frees when the process dies.
  bool TryLock() {
    lock =
        Descriptor(::open((folder / "history.lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
    // Where the file system has no flock, RocksDB's own lock still keeps a second owner out.
    return lock.is_open() && (::flock(lock.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK);
  }

  void RefuseNewerFormat() const {
    schema::RefuseNewerFormat(schema::NumberAt(*store, schema::kFormatKey), folder);
  }

  bool IndexIsCurrent() const {
    return schema::NumberAt(*store, schema::kEmbeddingKey) == kEmbeddingVersion;
  }

  void OpenAsOwner(const std::filesystem::path& starter) {
    claim.emplace(folder);
    PrepareStore(folder / "store");
    store.emplace(folder / "store", Database::Access::kOwner);
    RefuseNewerFormat();
    if (!store->Get(schema::kFormatKey)) {
      store->Apply({{schema::kFormatKey, schema::Encode(schema::kFormat)}});
    }
    if (!starter.empty()) TakeInStarter(starter);
    TakeInInbox();
    if (!IndexIsCurrent()) schema::RebuildIndex(*store);  // Last: it tells readers to go ahead.
    owner = true;
  }

  // Throws EnvironmentError while the store is not ready, or if the owner just replaced a file.
  void OpenAsReader() {
    store.emplace(folder / "store", Database::Access::kSnapshot);
    RefuseNewerFormat();
    if (!IndexIsCurrent()) {
      throw EnvironmentError(
          fmt::format("{}: another release of sce is using this history; wait "
                      "for it, or give another --history",
                      folder.string()));
    }
  }

  void TakeInStarter(const std::filesystem::path& file) {
    const std::string digest = Digest(ReadFile(file, kMaxExportBytes));
    if (store->Get(schema::kStarterKey) == digest) return;
    std::vector<pb::Record> records =
        ParseJsonLines(ReadText(file, kMaxExportBytes), file.string());
    for (pb::Record& record : records) record.set_starter(true);
    schema::Append(records, *store);
    store->Apply({{schema::kStarterKey, digest}});
  }

  // A file that is taken in twice, after a kill, adds nothing the second time.
  void TakeInInbox() {
    std::error_code error;
    std::vector<std::filesystem::path> files(
        std::filesystem::directory_iterator(folder / "inbox", error), {});
    std::ranges::sort(files);
    for (const std::filesystem::path& file : files) {
      if (file.extension() != ".jsonl") continue;
      try {
        schema::Append(ParseJsonLines(ReadText(file, kMaxExportBytes), file.string()), *store);
        std::filesystem::remove(file, error);
      } catch (const InputError& refusal) {
        LogWarning("{}", refusal.what());
      }
    }
  }

  std::filesystem::path folder;
  Descriptor lock;  // Before the store, so that it is released after it.
  std::optional<NodeClaim> claim;
  std::optional<Database> store;
  bool owner = false;
  std::mutex writing;
};

std::filesystem::path DefaultHistoryDir() { return DataDir() / "history"; }

std::filesystem::path StarterHistoryFile() {
  const std::filesystem::path file = ResourceRoot() / "rag/starter/history.jsonl";
  return std::filesystem::exists(file) ? file : std::filesystem::path();
}

bool HistoryView::Excludes(const pb::ProblemShape& problem) const {
  return std::ranges::find(excluded_problems, problem.key()) != excluded_problems.end();
}

History::History(const std::filesystem::path& folder, const std::filesystem::path& starter)
    : state_(std::make_unique<State>()) {
  state_->folder = folder;
  if (std::error_code error; std::filesystem::is_regular_file(folder, error)) {
    throw InputError(
        fmt::format("{}: is a file, and a history is a folder; to read an exported "
                    "history, use `sce strategies import`",
                    folder.string()));
  }
  CreateDirectories(folder);
  RefuseClaimOfAnotherNode(folder);
  for (int attempt = 1; !state_->TryLock(); ++attempt) {
    try {
      state_->OpenAsReader();
      LogDebug("another process owns the history {}, or it is read-only", folder.string());
      return;
    } catch (const EnvironmentError&) {
      if (attempt == kOpenAttempts || !state_->lock.is_open()) throw;
    }
    std::this_thread::sleep_for(kOpenRetryInterval);
  }
  state_->OpenAsOwner(starter);
}

History::~History() {
  try {
    if (state_->owner) state_->TakeInInbox();
  } catch (const std::exception& error) {
    Log(LogLevel::kWarning, error.what());  // The files stay for the next owner.
  }
}

const Database& History::store() const { return *state_->store; }
bool History::is_owner() const { return state_->owner; }
uint64_t History::LastId() const { return schema::NumberAt(store(), schema::kLastIdKey); }

int History::Add(std::span<const pb::Record> records) {
  std::vector<pb::Record> cleaned;
  for (const pb::Record& record : records) {
    if (const std::string cause = WhyInvalid(record); !cause.empty()) {
      throw InputError(
          fmt::format("the history refuses a record of {}: {}", record.problem().name(), cause));
    }
    cleaned.push_back(WithValidText(record));
  }
  if (state_->owner) {
    const std::lock_guard lock(state_->writing);
    return schema::Append(cleaned, *state_->store);
  }
  if (cleaned.empty()) return 0;
  const std::string text = ToJsonLines(cleaned);
  WriteFileAtomically(state_->folder / "inbox" / (Digest(text) + ".jsonl"), text);
  return static_cast<int>(cleaned.size());
}

std::optional<pb::Record> History::Find(uint64_t id) const {
  const std::optional<std::string> bytes = store().Get(schema::kRecords + schema::Encode(id));
  if (!bytes) return std::nullopt;
  pb::Record record;
  schema::Parse(*bytes, record);
  return record;
}

pb::Record History::WithSources(pb::Record record) const {
  const auto text = [&](const std::string& digest) {
    return digest.empty() ? "" : store().Get(schema::kSources + digest).value_or("");
  };
  record.set_initial_source(text(record.initial_digest()));
  record.set_optimized_source(text(record.optimized_digest()));
  return record;
}

void History::ForEach(const HistoryView& view, const std::function<bool(pb::Record)>& visit) const {
  store().Scan(schema::kRecords, Database::Order::kDescending,
               [&](std::string_view id, std::string_view bytes) {
                 if (schema::Decode(id) > view.last_id) return true;
                 pb::Record record;
                 schema::Parse(bytes, record);
                 return view.Excludes(record.problem()) || visit(std::move(record));
               });
}

std::vector<CostSample> History::CostSamples(const HistoryView& view, size_t limit) const {
  std::vector<CostSample> samples;
  std::set<std::tuple<std::string, std::string, Genes, double>> seen;
  ForEach(view, [&](const pb::Record& record) {
    for (CostSample& sample : ToCostSamples(record)) {
      if (samples.size() == limit) return false;
      // Twins, and the regions that a child has left alone, would count many times.
      const RegionProfile& first = sample.profile.regions.front();
      if (sample.region.empty() || seen.emplace(sample.problem, sample.device, first.genes,
                                                first.launches.front().work.dram_bytes)
                                       .second)
        samples.push_back(std::move(sample));
    }
    return true;
  });
  return samples;
}

}  // namespace sce
