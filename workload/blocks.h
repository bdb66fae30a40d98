// The parts of a program that may change: what lies between EVOLVE-BLOCK-START and
// EVOLVE-BLOCK-END. Pure functions.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "agents/llm/replies.h"
#include "workload/source_text.h"

namespace sce::workload {

inline constexpr int64_t kMostProgramBytes = 1 << 20;
inline constexpr std::string_view kBlockStart = "EVOLVE-BLOCK-START";
inline constexpr std::string_view kBlockEnd = "EVOLVE-BLOCK-END";

struct MarkedProgram {
  std::string text;
  std::vector<Range> blocks;  // Without the markers' lines. Of nested blocks, only the outermost.
  std::vector<size_t> unclosed;  // Offsets of the start markers with no end. They open nothing.

  // What lies around the blocks: one more than there are blocks.
  std::vector<Range> Frame() const;
};

// A marker is the first word of a comment. Throws InputError, naming `file` and the line, if the
// markers do not pair up.
MarkedProgram FindBlocks(std::string text, const std::string& file);

// Lines that hold nothing else go; a marker behind code is cut off.
std::string WithoutMarkers(std::string_view text);

// The blocks of `child` in the frame of `parent`, which stays byte for byte. It is refused if it
// changes the frame by more than white space at line ends and empty lines, or reaches into it with
// an open comment, an open #if or a new macro.
std::variant<MarkedProgram, llm::Unusable> GraftBlocks(const MarkedProgram& parent,
                                                       const std::string& child);

}  // namespace sce::workload
