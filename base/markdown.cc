#include "base/markdown.h"

#include "base/text.h"

namespace sce {

std::string AsMarkdown(std::string_view text) {
  std::string escaped;
  for (const char letter : Printable(Trim(text))) {
    if (std::string_view("\\`*[]<>|&#").find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter == '\n' ? ' ' : letter;
  }
  return escaped;
}

std::string MarkdownTable(const std::vector<std::vector<std::string>>& rows) {
  std::string table;
  for (const std::vector<std::string>& row : rows) {
    for (const std::string& cell : row) table += "| " + AsMarkdown(cell) + " ";
    table += "|\n";
    for (size_t i = 0; &row == rows.data() && i <= row.size(); ++i)
      table += i < row.size() ? "|---" : "|\n";
  }
  return table;
}

}  // namespace sce
