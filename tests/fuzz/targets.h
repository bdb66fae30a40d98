// What must hold of each parser, whatever it is given.
#pragma once

#include <map>
#include <string>

namespace sce::fuzz {

// Returns whether the parser made anything of the input. Throws if a promise is broken.
using TargetFunction = bool (*)(const std::string& input);

// By the name of the folder that holds their seeds.
const std::map<std::string, TargetFunction>& Targets();

}  // namespace sce::fuzz
