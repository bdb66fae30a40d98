// Every strategy that was tried, and how it fared, in a RocksDB store.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "rag/record.h"

namespace sce {

class Database;

// DataDir()/history.
std::filesystem::path DefaultHistoryDir();

// The starter history that ships with sce; empty if this build has none.
std::filesystem::path StarterHistoryFile();

// The part of a history that a reader sees.
struct HistoryView {
  // Pins it to an earlier History::LastId(). Keep that with a run, so that a resumed run and
  // problems that finish in another order see the same.
  uint64_t last_id = std::numeric_limits<uint64_t>::max();
  std::vector<std::string> excluded_problems;  // By ProblemShape::key.

  bool Excludes(const pb::ProblemShape& problem) const;
};

// Thread-safe. Any number of processes on one node may open a folder. The first owns the store; the
// others read it as it was when they opened it, and leave their records in its inbox, which an
// owner takes in when it opens or closes. Methods throw EnvironmentError if the disk fails.
class History {
 public:
  // Creates the folder if need be, repairs a damaged store as PrepareStore does, and takes in
  // `starter` (empty for none) unless it has before.
  // Throws InputError if `folder` is a file, or holds a newer format, and EnvironmentError if
  // another node has it open.
  explicit History(const std::filesystem::path& folder,
                   const std::filesystem::path& starter = StarterHistoryFile());
  ~History();

  bool is_owner() const;
  uint64_t LastId() const;  // Also the number of records.

  // Adds all or none, and they survive kill -9. A record that is there already is skipped, so a
  // resumed run may add again. Returns how many were new, or were left in the inbox. Throws
  // InputError as WhyInvalid says.
  int Add(std::span<const pb::Record> records);

  // Records come with their sources' digests; WithSources adds the text.
  std::optional<pb::Record> Find(uint64_t id) const;
  pb::Record WithSources(pb::Record record) const;
  // Newest first, until `visit` returns false.
  void ForEach(const HistoryView& view, const std::function<bool(pb::Record)>& visit) const;

  // The newest measurements, to construct a CostModel with.
  std::vector<CostSample> CostSamples(const HistoryView& view = {}, size_t limit = 8000) const;

 private:
  friend class Retriever;
  struct State;
  const Database& store() const;

  std::unique_ptr<State> state_;
};

}  // namespace sce
