// Small string helpers.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sce {

std::string ToLower(std::string_view text);  // ASCII letters only.
std::string_view Trim(std::string_view text);
// Keeps empty pieces. The views point into `text`.
std::vector<std::string_view> Split(std::string_view text, char separator);
// `old` is not empty.
std::string ReplaceAll(std::string text, std::string_view old, std::string_view replacement);

// Breaks `text` at spaces into lines of at most `columns` bytes, but for longer words. Each ends
// with a newline, and begins with an indent.
std::string Wrapped(std::string_view text, std::string_view first_indent, std::string_view indent,
                    size_t columns);

// Replaces each {{field}}. Braces around anything but a lower-case name are text, as in C++.
std::string FillIn(std::string_view text,
                   const std::function<std::string(const std::string&)>& value_of);

// Each line behind `mark`, such as "//". Foreign text can neither end the comment nor carry it on.
std::string AsComment(std::string_view text, std::string_view mark);

// The offset of the first byte that is not UTF-8, or npos.
size_t FindInvalidUtf8(std::string_view bytes);
// Has U+FFFD for each such byte. For what other programs print.
std::string ValidUtf8(std::string_view bytes);
// The same, with "\n" line ends and no byte order mark.
std::string PlainText(std::string_view bytes);
// ValidUtf8, with '?' for control characters other than newline and tab, so that foreign text
// cannot drive the terminal it is printed on.
std::string Printable(std::string_view text);

}  // namespace sce
