#include "report/document.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "report/page.h"

namespace sce::report {
namespace {

constexpr size_t kMarkdownColumns = 100;
constexpr std::string_view kEstimateWarning =
    "These are the cost model's estimates, made without a GPU, and not measurements.";

std::string AsMarkdown(std::string_view text) {
  std::string escaped;
  for (const char c : Printable(text)) {
    if (std::string_view("\\|<[*&`").find(c) != std::string_view::npos) escaped += '\\';
    escaped += c == '\n' ? ' ' : c;
  }
  return escaped;
}

size_t WidthOf(std::string_view utf8) {
  return std::ranges::count_if(utf8, [](char c) { return (c & 0xc0) != 0x80; });
}

std::string Paragraph(std::string_view text) {
  const std::string escaped = AsMarkdown(text);
  std::string lines;
  size_t width = 0;
  for (const std::string_view word : Split(escaped, ' ')) {
    if (width + WidthOf(word) >= kMarkdownColumns) width = 0;
    lines += fmt::format("{}{}", width == 0 ? '\n' : ' ', word);
    width += WidthOf(word) + 1;
  }
  return text.empty() ? "" : lines + "\n";
}

std::string MarkdownTable(const Section& section) {
  std::vector<std::vector<std::string>> rows = section.rows;
  rows.insert(rows.begin(), {section.columns, std::vector<std::string>(section.columns.size())});
  std::vector<std::string> lines(rows.size(), "|");
  for (size_t column = 0; column < section.columns.size(); ++column) {
    size_t width = 3;
    for (auto& row : rows)
      width = std::max(width, WidthOf(row[column] = AsMarkdown(row.at(column))));
    for (size_t i = 0; i < rows.size(); ++i) {
      const std::string padding(width - WidthOf(rows[i][column]), i == 1 ? '-' : ' ');
      lines[i] += fmt::format(" {}{} |", rows[i][column], padding);
    }
  }
  return fmt::format("\n{}\n", fmt::join(lines, "\n"));
}

RunJson PlotJson(const Plot& plot) {
  RunJson series = RunJson::array();
  for (const Series& each : plot.series) {
    RunJson values = RunJson::array();
    for (const auto& value : each.values) values.push_back(value ? RunJson(*value) : RunJson());
    series.push_back({{"name", each.name},
                      {"colour", each.colour},
                      {"values", std::move(values)},
                      {"lows", each.lows},
                      {"highs", each.highs}});
  }
  return {{"bars", plot.bars},       {"logarithmic", plot.logarithmic},
          {"x_title", plot.x_title}, {"y_title", plot.y_title},
          {"labels", plot.labels},   {"series", std::move(series)}};
}

}  // namespace

std::string ToMarkdown(const Document& document) {
  std::string text = fmt::format("# {}\n{}", AsMarkdown(document.title), Paragraph(document.text));
  for (const Section& section : document.sections) {
    text +=
        fmt::format("\n## {}\n{}{}", AsMarkdown(section.title),
                    Paragraph(section.estimated ? kEstimateWarning : ""), Paragraph(section.text));
    if (!section.columns.empty()) text += MarkdownTable(section);
  }
  return text;
}

std::string ToPage(const Document& document) {
  RunJson sections = RunJson::array();
  for (const Section& section : document.sections) {
    sections.push_back({{"title", section.title},
                        {"text", section.text},
                        {"warning", section.estimated ? kEstimateWarning : ""},
                        {"columns", section.columns},
                        {"rows", section.rows},
                        {"plot", section.plot ? PlotJson(*section.plot) : RunJson()}});
  }
  return BuildPage({{"title", document.title}, {"text", document.text}, {"sections", sections}},
                   {"document.js"});
}

}  // namespace sce::report
