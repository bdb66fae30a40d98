// `sce strategies`: looks into a history, and shares it.
#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <memory>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/strategies_report.h"
#include "rag/exchange.h"
#include "rag/history.h"

namespace sce {
namespace {

struct StrategiesFlags {
  std::filesystem::path history;
  std::filesystem::path file;
  std::string filter;
  int top = 5;
  uint64_t id = 0;
  uint64_t limit = 100;
  uint64_t samples = 32;
  bool json = false;
  bool all = false;
  bool source = false;
  bool compact = false;
  bool skip_starter = false;

  History OpenHistory() const { return History(history.empty() ? DefaultHistoryDir() : history); }
};

void QueryKernel(const StrategiesFlags& flags) {
  if (flags.top < 1) throw InputError("--top takes a number of 1 or more");
  const std::string text = ReadText(flags.file, kMaxKernelBytes);
  const std::optional<KernelReading> kernel = ReadKernel(text);
  if (!kernel) {
    throw InputError(fmt::format(
        "{}: {}; give a CUDA or Triton file with a kernel in it", flags.file.string(),
        Trim(text).empty() ? "is empty"
                           : "defines no __global__, __device__ or @triton.jit function"));
  }
  const History history = flags.OpenHistory();
  fmt::print("{}", ReportQuery(*kernel, Retriever(history).Nearest(kernel->traits, flags.top),
                               flags.json));
}

void ListRecords(const StrategiesFlags& flags) {
  const History history = flags.OpenHistory();
  std::vector<pb::Record> records;
  history.ForEach({}, [&](pb::Record record) {
    if (records.size() == flags.limit) return false;
    const std::string label = ToLower(record.problem().name() + " " + record.problem().family());
    if ((flags.all || IsWin(record)) && label.find(ToLower(flags.filter)) != std::string::npos) {
      records.push_back(std::move(record));
    }
    return true;
  });
  fmt::print("{}", ReportRecords(records, history.LastId(), flags.json));
}

void ShowRecord(const StrategiesFlags& flags) {
  const History history = flags.OpenHistory();
  const std::optional<pb::Record> record = history.Find(flags.id);
  if (!record) {
    throw InputError(fmt::format("no record {} in a history of {}; see `sce strategies list`",
                                 flags.id, history.LastId()));
  }
  fmt::print("{}", ReportRecord(flags.source ? history.WithSources(*record) : *record, flags.json));
}

void RefuseToReplaceOtherContent(const std::filesystem::path& file) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(file, error) || std::filesystem::is_empty(file)) return;
  std::string start(100, '\0');
  std::ifstream(file).read(start.data(), std::ssize(start));
  if (start.find("\"sce-history\"") != std::string::npos) return;
  throw InputError(
      fmt::format("{}: exists, and is not an exported history; give another name", file.string()));
}

void ExportRecords(const StrategiesFlags& flags) {
  RefuseToReplaceOtherContent(flags.file);
  const History history = flags.OpenHistory();
  std::vector<pb::Record> records;
  history.ForEach({}, [&](pb::Record record) {
    if (flags.skip_starter && record.starter()) return true;
    records.push_back(flags.compact ? std::move(record) : history.WithSources(std::move(record)));
    return true;
  });
  std::reverse(records.begin(), records.end());
  if (flags.compact) records = Condense(records, flags.samples);
  const std::string text = ToJsonLines(records);
  if (std::ssize(text) > kMaxExportBytes) {
    throw InputError("the export would be larger than the 1 GiB that import takes; add --compact");
  }
  if (flags.file.empty()) {
    fmt::print("{}", text);
    return;
  }
  WriteFileAtomically(flags.file, text);
  LogInfo("wrote {} records to {}", records.size(), flags.file.string());
}

void ImportRecords(const StrategiesFlags& flags) {
  const std::vector<pb::Record> records =
      ParseJsonLines(ReadText(flags.file, kMaxExportBytes), flags.file.string());
  History history = flags.OpenHistory();
  const int added = history.Add(records);
  if (history.is_owner()) {
    LogInfo("added {} records; {} were there already", added, std::ssize(records) - added);
  } else {
    LogInfo("the history is in use; its {} new records appear when that run ends", added);
  }
}

void ValidateCostModel(const StrategiesFlags& flags) {
  const History history = flags.OpenHistory();
  const std::vector<HeldOutProblem> problems = CrossValidate(history.CostSamples());
  if (problems.empty()) {
    throw InputError(
        fmt::format("no problem in this history has {} measured candidates; run "
                    "`sce run --suite starter` on a GPU first",
                    kLeastSamplesToRank));
  }
  std::map<std::string, std::string> names;
  history.ForEach({}, [&](const pb::Record& record) {
    names.emplace(record.problem().key(), record.problem().name());
    return true;
  });
  fmt::print("{}", ReportValidation(problems, names, flags.json));
}

}  // namespace

void DeclareStrategiesCommand(Command& sce) {
  Command& strategies =
      sce.Subcommand("strategies", "Search, list and share the history of strategies",
                     "sce strategies query kernel.cu\nsce strategies export team.jsonl");
  const auto flags = std::make_shared<StrategiesFlags>();
  const auto declare = [&](const char* name, const char* summary, const char* example,
                           void (*action)(const StrategiesFlags&)) -> Command& {
    return strategies.Subcommand(name, summary, example)
        .Option("--history", &flags->history, "Its folder (default: ~/.local/share/sce/history)")
        .Run([flags, action] {
          action(*flags);
          return ExitCode::kDone;
        });
  };
  const char* const json_help = "Print one JSON document";
  declare("query", "Find what made kernels like this one fast",
          "sce strategies query kernel.cu --top 3", QueryKernel)
      .RequiredOption("KERNEL", &flags->file,
                      "A CUDA or Triton file of up to 1 MiB. It need not compile")
      .Option("--top", &flags->top, "How many records to show")
      .Option("--json", &flags->json, json_help);
  declare("list", "List the wins, the newest first", "sce strategies list --filter conv",
          ListRecords)
      .Option("--filter", &flags->filter, "Only where the problem's name or family contains this")
      .Option("--all", &flags->all, "Also the failures and the candidates that were only timed")
      .Option("--limit", &flags->limit, "At most this many")
      .Option("--json", &flags->json, json_help);
  declare("show", "Show one record", "sce strategies show 12 --source", ShowRecord)
      .RequiredOption("ID", &flags->id, "As `list` gives it")
      .Option("--source", &flags->source, "Also its kernels, if it has them")
      .Option("--json", &flags->json, json_help);
  declare("export", "Write the records as JSON lines", "sce strategies export team.jsonl",
          ExportRecords)
      .Option("FILE", &flags->file, "Where to (default: standard output)")
      .Option("--compact", &flags->compact, "No kernels, and only a sample of the losers")
      .Option("--samples", &flags->samples, "Timed losers that --compact keeps for each problem")
      .Option("--skip-starter", &flags->skip_starter, "Leave out the records that came with sce");
  declare("import", "Add the records of an exported file", "sce strategies import team.jsonl",
          ImportRecords)
      .RequiredOption("FILE", &flags->file, "What `export` wrote");
  declare("cost-model", "Score the cost model on problems left out of its fit",
          "sce strategies cost-model", ValidateCostModel)
      .Option("--json", &flags->json, json_help);
}

}  // namespace sce
