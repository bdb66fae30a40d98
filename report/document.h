// Tables and plots with a little text, as Markdown or as a page. Every string is shown as text.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace sce::report {

struct Series {
  std::string name;
  int colour = 0;                             // A place in the page's palette.
  std::vector<std::optional<double>> values;  // One for each label.
  std::vector<double> lows;                   // Both empty, or a band around the line.
  std::vector<double> highs;
};

struct Plot {
  bool bars = false;  // Or else lines.
  bool logarithmic = false;
  std::string x_title;
  std::string y_title;
  std::vector<std::string> labels;
  std::vector<Series> series;
};

struct Section {
  std::string title;
  std::string text;
  bool estimated = false;  // Its times are no measurements, and it says so.
  std::vector<std::string> columns;
  std::vector<std::vector<std::string>> rows;  // Each as long as `columns`.
  std::optional<Plot> plot;
};

struct Document {
  std::string title;
  std::string text;
  std::vector<Section> sections;
};

// Without the plots. The columns line up, so it also serves a terminal.
std::string ToMarkdown(const Document& document);
// Throws as BuildPage does.
std::string ToPage(const Document& document);

}  // namespace sce::report
