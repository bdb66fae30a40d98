#include "base/text.h"

#include <algorithm>
#include <cstdint>
#include <utility>

namespace sce {
namespace {

// The length of the well-formed UTF-8 sequence that starts `bytes`, or 0.
size_t Utf8Length(std::string_view bytes) {
  const auto lead = static_cast<uint8_t>(bytes[0]);
  if (lead < 0x80) return 1;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const size_t length = lead < 0xe0 ? 2 : (lead < 0xf0 ? 3 : 4);
  if (bytes.size() < length) return 0;
  uint32_t code = lead & (0x7f >> length);
  for (size_t i = 1; i < length; ++i) {
    if ((bytes[i] & 0xc0) != 0x80) return 0;
    code = (code << 6) | (bytes[i] & 0x3f);
  }
  const bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
  const bool surrogate = code >= 0xd800 && code < 0xe000;
  return overlong || surrogate || code > 0x10ffff ? 0 : length;
}

bool IsControl(char c) { return (c >= 0 && c < ' ' && c != '\n' && c != '\t') || c == 0x7f; }

}  // namespace

std::string ToLower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n\f\v";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (size_t end = 0; (end = text.find(separator)) != std::string_view::npos;) {
    pieces.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  pieces.push_back(text);
  return pieces;
}

size_t FindInvalidUtf8(std::string_view bytes) {
  for (size_t at = 0, length = 0; at < bytes.size(); at += length) {
    length = Utf8Length(bytes.substr(at));
    if (length == 0) return at;
  }
  return std::string_view::npos;
}

std::string ValidUtf8(std::string_view bytes) {
  std::string text;
  for (size_t bad = 0; (bad = FindInvalidUtf8(bytes)) != std::string_view::npos;) {
    text.append(bytes.substr(0, bad)).append("\uFFFD");
    bytes.remove_prefix(bad + 1);
  }
  return text.append(bytes);
}

std::string PlainText(std::string_view bytes) {
  constexpr std::string_view kByteOrderMark = "\uFEFF";
  if (bytes.starts_with(kByteOrderMark)) bytes.remove_prefix(kByteOrderMark.size());
  std::string text = ValidUtf8(bytes);
  size_t kept = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\r' || text[i + 1] != '\n') text[kept++] = text[i] == '\r' ? '\n' : text[i];
  }
  text.resize(kept);
  return text;
}

std::string Printable(std::string_view text) {
  std::string out = ValidUtf8(text);
  for (size_t i = 0; i < out.size(); ++i) {
    // U+0080 to U+009F are controls too.
    if (out[i] == '\xc2' && static_cast<uint8_t>(out[i + 1]) < 0xa0) out.replace(i, 2, "?");
    if (IsControl(out[i])) out[i] = '?';
  }
  return out;
}

std::string Wrapped(std::string_view text, std::string_view first_indent, std::string_view indent,
                    size_t columns) {
  std::string lines;
  std::string line(first_indent);
  bool begun = false;
  for (const std::string_view word : Split(text, ' ')) {
    if (begun && line.size() + 1 + word.size() > columns) {
      lines += std::exchange(line, indent) + '\n';
    } else if (begun) {
      line += ' ';
    }
    line += word;
    begun = true;
  }
  return lines + line + '\n';
}

std::string FillIn(std::string_view text,
                   const std::function<std::string(const std::string&)>& value_of) {
  std::string result;
  for (size_t open = 0; (open = text.find("{{")) != std::string_view::npos;) {
    const size_t close = text.find_first_not_of("abcdefghijklmnopqrstuvwxyz_", open + 2);
    const bool is_field =
        close != std::string_view::npos && close > open + 2 && text.substr(close).starts_with("}}");
    result += text.substr(0, is_field ? open : open + 1);
    if (is_field) result += value_of(std::string(text.substr(open + 2, close - open - 2)));
    text.remove_prefix(is_field ? close + 2 : open + 1);
  }
  return result += text;
}

std::string ReplaceAll(std::string text, std::string_view old, std::string_view replacement) {
  for (size_t at = 0; (at = text.find(old, at)) != std::string::npos; at += replacement.size()) {
    text.replace(at, old.size(), replacement);
  }
  return text;
}

std::string AsComment(std::string_view text, std::string_view mark) {
  std::string comment;
  for (const std::string_view given : Split(text, '\n')) {
    std::string line = std::string(mark) + " " + std::string(given);
    for (char& letter : line) {
      if (static_cast<unsigned char>(letter) < ' ') letter = ' ';
      if (letter == '\\') letter = '/';
    }
    comment += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return comment;
}

}  // namespace sce
