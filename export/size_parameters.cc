#include "export/size_parameters.h"

#include <fmt/ranges.h>

namespace sce {

SizeParameters::SizeParameters(const SizeRanges& ranges)
    : condition(fmt::to_string(fmt::join(ranges.Conditions(), " && "))) {
  for (size_t i = 0; i < ranges.symbols.size(); ++i) {
    const Symbol& symbol = ranges.symbols[i];
    const std::string name = fmt::format("{}{}", symbol.is_real ? "real" : "size", i);
    declared += fmt::format("{} {}, ", symbol.is_real ? "double" : "long long", name);
    passed += name + ", ";
    whole += fmt::format("size{}, ", i);
    description += fmt::format("//   {}: {}", name, symbol.name);
    if (symbol.is_real) {
      reals += fmt::format("  long long size{0};\n  memcpy(&size{0}, &real{0}, 8);\n", i);
    } else {
      description += fmt::format(", from {} to {}", symbol.least, symbol.most);
      if (symbol.divisor > 1) description += fmt::format(" in steps of {}", symbol.divisor);
    }
    description += "\n";
  }
  if (ranges.symbols.empty()) return;
  description +=
      fmt::format("//     The product of the sizes is at most {}.\n", ranges.most_product);
  if (condition.empty()) condition = "true";
}

}  // namespace sce
