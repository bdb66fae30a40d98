// Writing an operation back as JSON, for PyTorch to run. ParseGraph is declared in graph.h.
#pragma once

#include <map>
#include <string>

#include "strategy/ir/graph.h"

namespace sce {

struct BufferView {
  int buffer;
  TensorType layout;
};

// FallbackRegion::call_json. `views` places each of the operation's tensors, by its index in the
// graph; a result that it leaves out is written as null. With `allocates`, a result that is laid
// out as its view says may take its buffer's place. The sizes that vary are added to `formulas`.
std::string FallbackCallJson(const Operation& operation, const std::map<int, BufferView>& views,
                             bool allocates, Shape& formulas);

// The same call with a number for each of its formulas.
std::string BoundCall(const std::string& call_json, const Shape& formulas, SymbolValues values);
// The same call with buffer numbers[i] in the place of each buffer i.
std::string RenumberedCall(const std::string& call_json, const std::vector<int>& numbers);

}  // namespace sce
