#include "report/csv.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/text.h"

namespace sce::report {
namespace {

std::string CsvCell(const RunJson& cell) {
  if (cell.is_null()) return "";
  if (cell.is_number_float()) return fmt::format("{:.6g}", cell.get<double>());
  if (cell.is_number() || cell.is_boolean()) return cell.dump();
  const std::string text = Printable(cell.get<std::string>());
  const bool formula = Trim(text).find_first_of("=+-@") == 0;
  return fmt::format("\"{}{}\"", formula ? "'" : "", ReplaceAll(text, "\"", "\"\""));
}

}  // namespace

std::string CsvLine(const std::vector<RunJson>& cells) {
  std::vector<std::string> texts;
  for (const RunJson& cell : cells) texts.push_back(CsvCell(cell));
  return fmt::format("{}\n", fmt::join(texts, ","));
}

}  // namespace sce::report
