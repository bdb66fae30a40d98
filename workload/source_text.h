// Just enough reading of C, C++ and CUDA to tell code from comments and to find whole functions.
// Unlike rag/source, it keeps every position, because its callers edit the text. The text need not
// compile. Pure functions, in time proportional to the text.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sce::workload {

// The text with its comments blanked out, and the inside of its literals unless `keep_literals`.
// Newlines stay, and so does the length.
std::string CodeOf(std::string_view text, bool keep_literals = false);

// The names, keywords and numbers in order. They point into `code`.
std::vector<std::string_view> WordsOf(std::string_view code);

inline bool Holds(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// Counting from 1.
int LineAt(std::string_view text, size_t offset);

// Whole lines, as offsets.
struct Range {
  size_t begin = 0;
  size_t end = 0;

  std::string_view In(std::string_view text) const { return text.substr(begin, end - begin); }
};

// Each with its newline.
std::vector<Range> LinesOf(std::string_view text);

struct Definition {
  std::string name;
  Range range;
};

// The functions that are defined outside of classes, in order.
std::vector<Definition> FunctionsOf(std::string_view text);

}  // namespace sce::workload
