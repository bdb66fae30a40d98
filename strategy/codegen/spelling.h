// How types, constants and names are written in generated source.
#pragma once

#include <string>
#include <string_view>

#include "strategy/ir/expr.h"

namespace sce::codegen {

// As strategy/device/common.cuh names it. kIndex is the kernel's `Index`.
std::string_view TypeName(DType type);

// Whether an index needs 64 bits. Each takes the narrowest type that its bounds allow, so that a
// kernel over 2^31 elements still does most of its arithmetic in 32 bits.
bool IsWide(const Expr& index);
std::string_view TypeOf(const Expr& expr);

std::string Literal(const Expr& constant);
// An expression of the type of `size`, over the symbols' values in `args`.
std::string SizeText(const Expr& size, std::string_view prefix = "args.size");

// `name`, changed if it is a keyword or a name that generated source uses.
std::string Identifier(std::string name);

}  // namespace sce::codegen
