// Constants that a comment marks as tunable. Pure functions.
//
//   constexpr int kThreads = 128;  // tunable: 64, 128, 256
//   #define STAGES 2               // tunable: 1..4
//   const int kTile = 32;          // tunable
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "workload/blocks.h"

namespace sce::workload {

struct Tunable {
  std::string name;
  std::vector<std::string> values;  // In the comment's order, with the program's own among them.
  size_t chosen = 0;                // The program's own.
  size_t offset = 0;                // Of that in the text.

  const std::string& value() const { return values[chosen]; }
};

// Whether the line's comment marks a tunable.
bool MarksTunable(std::string_view line);

// In order. Throws InputError, naming `file` and the line, for a mark that cannot be read, or that
// lies outside the blocks of a program that has some.
std::vector<Tunable> FindTunables(const MarkedProgram& program, const std::string& file);

// The text with `choices[i]` chosen for `tunables[i]`.
std::string WithChoices(std::string text, const std::vector<Tunable>& tunables,
                        const std::vector<size_t>& choices);

}  // namespace sce::workload
