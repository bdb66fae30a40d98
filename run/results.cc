#include "run/results.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/files.h"
#include "run/run_directory.h"
#include "run/summary.h"
#include "strategy/schedule/strategy_proto.h"

namespace sce {
namespace {

constexpr int64_t kMostKernelFileBytes = 8 << 20;

bool HasReason(const RunJson& row, std::string_view reason) {
  return row.value("reason", RunJson()) == reason;
}

RunJson RowsOf(const RunJson& document, const std::filesystem::path& file) {
  RunJson rows = document.value("problems", RunJson());
  const auto well_formed = [](const RunJson& row) {
    return row.is_object() && row.value("id", RunJson()).is_number_integer() &&
           row.value("name", RunJson()).is_string() && row.value("status", RunJson()).is_string();
  };
  if (!rows.is_array() || !std::all_of(rows.begin(), rows.end(), well_formed)) {
    throw InputError(fmt::format(
        "{}: damaged; delete it, and --resume rebuilds it from the journal", file.string()));
  }
  return rows;
}

}  // namespace

Results::Results(std::filesystem::path file, const RunRequest& request, std::vector<int> problems)
    : file_(std::move(file)), problems_(std::move(problems)) {
  document_ = std::make_unique<RunJson>(RunJson{{"format", kRunFormat},
                                                {"device", nullptr},
                                                {"target", nullptr},
                                                {"limits", nullptr},
                                                {"measured", false},
                                                {"ceilings", nullptr},
                                                {"versions", nullptr},
                                                {"command", request.command},
                                                {"summary", nullptr},
                                                {"problems", RunJson::array()}});
  if (!std::filesystem::exists(file_)) return;
  const RunJson earlier = ReadRunJson(file_);
  const RunJson rows = RowsOf(earlier, file_);
  *document_ = earlier;
  (*document_)["problems"] = RunJson::array();
  for (const RunJson& row : rows) {
    if (HasReason(row, kBadInputReason) || HasReason(row, kNotStartedReason) ||
        HasReason(row, kInternalErrorReason) || HasReason(row, kAwaitingRepliesReason)) {
      continue;
    }
    (*document_)["problems"].push_back(row);
  }
  earlier_wall_s_ = earlier.value(RunJson::json_pointer("/summary/wall_s"), 0.0);
}

Results::~Results() = default;

void Results::SetDevice(const std::string& name, const Hardware& hardware,
                        const std::map<std::string, std::string>& versions) {
  const std::lock_guard lock(mutex_);
  RunJson& document = *document_;
  if (document["device"].is_string() && document["device"] != name) {
    throw InputError(
        fmt::format("{}: this run began on {}, and its times cannot be mixed with those of {}; use "
                    "`sce verify`",
                    file_.string(), document["device"].get<std::string>(), name));
  }
  const Ceilings& ceilings = hardware.ceilings;
  document["device"] = name;
  document["target"] = hardware.target.name;
  const Target& target = hardware.target;
  document["limits"] = {{"sm", target.sm},
                        {"multiprocessors", target.multiprocessors},
                        {"max_threads_per_sm", target.max_threads_per_sm},
                        {"shared_bytes_per_block", target.shared_bytes_per_block},
                        {"shared_bytes_per_sm", target.shared_bytes_per_sm},
                        {"l2_bytes", target.l2_bytes}};
  document["measured"] = ceilings.measured;
  document["ceilings"] = {{"measured", ceilings.measured},
                          {"read_bytes_per_s", ceilings.read_bytes_per_s},
                          {"write_bytes_per_s", ceilings.write_bytes_per_s},
                          {"copy_bytes_per_s", ceilings.copy_bytes_per_s},
                          {"fp32_flops_per_s", ceilings.fp32_flops_per_s},
                          {"tf32_flops_per_s", ceilings.tf32_flops_per_s},
                          {"fp16_flops_per_s", ceilings.fp16_flops_per_s}};
  document["versions"] = versions;
  Save();
}

void Results::Add(const ProblemResult& result) {
  RunJson row = ToJson(result);
  const std::lock_guard lock(mutex_);
  RunJson& rows = (*document_)["problems"];
  const auto later = std::find_if(rows.begin(), rows.end(), [&](const RunJson& other) {
    return other["id"].get<int>() > result.problem.id;
  });
  rows.insert(later, std::move(row));
  Save();
}

void Results::Save() {
  const double wall_s =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  RunJson summary = Summarize((*document_)["problems"], problems_);
  summary["wall_s"] = earlier_wall_s_ + wall_s;
  (*document_)["summary"] = std::move(summary);
  WriteFileAtomically(file_, FormatRunJson(*document_));
}

std::set<int> Results::Finished() const {
  const std::lock_guard lock(mutex_);
  std::set<int> finished;
  for (const RunJson& row : document_->at("problems")) finished.insert(row["id"].get<int>());
  return finished;
}

ExitCode Results::Outcome() const {
  const std::lock_guard lock(mutex_);
  ExitCode code = ExitCode::kDone;
  for (const RunJson& row : document_->at("problems")) {
    if (HasReason(row, kBadInputReason)) return ExitCode::kBadInput;
    if (HasReason(row, kAwaitingRepliesReason)) code = ExitCode::kEnvironment;
    if (row["status"] == "failed" && code == ExitCode::kDone) code = ExitCode::kFailed;
  }
  return code;
}

std::string Results::Json() const {
  const std::lock_guard lock(mutex_);
  return FormatRunJson(*document_);
}

std::string Results::Table() const {
  const std::lock_guard lock(mutex_);
  return ClosingTable(*document_);
}

Target TargetOf(const RunJson& results) {
  try {
    const RunJson& limits = results.at("limits");
    return {results.at("target"),
            limits.at("sm"),
            limits.at("multiprocessors"),
            limits.at("max_threads_per_sm"),
            limits.at("shared_bytes_per_block"),
            limits.at("shared_bytes_per_sm"),
            limits.at("l2_bytes")};
  } catch (const RunJson::exception& error) {
    throw InputError(fmt::format("results.json is damaged: {}", error.what()));
  }
}

std::vector<GivenStrategy> ReadWinners(const std::filesystem::path& file) {
  std::vector<GivenStrategy> winners;
  for (const RunJson& row : RowsOf(ReadRunJson(file), file)) {
    const RunJson strategy = row.value("strategy", RunJson());
    if (!strategy.is_object()) continue;
    winners.push_back({row["id"].get<int>(), StrategyFromJson(strategy.dump())});
    const RunJson language = row.value("written_in", RunJson());
    if (language.is_string() && row.value("kernel", RunJson()).is_string()) {
      const std::filesystem::path name =
          std::filesystem::path(row["kernel"].get<std::string>()).filename();
      winners.back().written = {
          ReadText(file.parent_path() / "kernels" / name, kMostKernelFileBytes),
          language == "triton"};
    }
  }
  return winners;
}

}  // namespace sce
