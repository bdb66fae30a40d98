// Foreign text in Markdown pages.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sce {

// On one line, with every mark escaped.
std::string AsMarkdown(std::string_view text);

// A Markdown table, in which foreign text stays text. The first row is the heading.
std::string MarkdownTable(const std::vector<std::vector<std::string>>& rows);

}  // namespace sce
