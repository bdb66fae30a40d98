// A compiled program as JSON, which is how it reaches the judge and exported Python files.
#pragma once

#include <string>

#include "runtime/program.pb.h"

namespace sce {

// On one line, and with every field, also those that are zero.
std::string ToJson(const pb::Program& program);
// Throws InputError.
pb::Program ProgramFromJson(const std::string& json);

}  // namespace sce
