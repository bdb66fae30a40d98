// The same graph, program or region with constants in the place of the sizes that vary: by default
// their hints. Estimates and seeds are made from those. Pure functions.
#pragma once

#include <span>
#include <vector>

#include "strategy/ir/program.h"

namespace sce {

bool Varies(const Region& region);

Expr Bind(const Expr& expr, SymbolValues values = {});
Shape Bind(Shape shape, SymbolValues values = {});
TensorType Bind(TensorType tensor, SymbolValues values = {});
Region Bind(Region region, SymbolValues values = {});
std::vector<Buffer> Bind(std::span<const Buffer> buffers, SymbolValues values = {});
Program Bind(Program program, SymbolValues values = {});
Graph Bind(Graph graph, SymbolValues values = {});

}  // namespace sce
