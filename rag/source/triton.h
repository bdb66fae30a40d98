// What the Triton kernels of a Python file compute. The file is read, and never run.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "rag/embedding.h"
#include "rag/source/tokens.h"

namespace sce::source {

struct TritonLine {
  size_t indent = 0;
  std::vector<Token> tokens;  // Of a whole statement, or of the head of a block.
};

struct TritonFunction {
  Token name;
  std::vector<Token> parameters;
  std::vector<TritonLine> body;
};

// Those with the decorator `triton.jit`, in order. They point into `text`.
std::vector<TritonFunction> TritonFunctions(std::string_view text);

Traits TraitsOfTriton(std::span<const TritonFunction> functions);

}  // namespace sce::source
