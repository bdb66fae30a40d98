// Constants that a comment marks as tunable. Pure functions.
//
//   constexpr int kThreads = 128;  // tunable: 64, 128, 256
//   #define STAGES 2               // tunable: 1..4
//   const int kTile = 32;          // tunable
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "agents/tunable.h"
#include "workload/blocks.h"

namespace sce::workload {

// Whether the line's comment marks a tunable.
bool MarksTunable(std::string_view line);

// In order. Throws InputError, naming `file` and the line, for a mark that cannot be read, or that
// lies outside the blocks of a program that has some.
std::vector<Tunable> FindTunables(const MarkedProgram& program, const std::string& file);

}  // namespace sce::workload
