// Cuts a streamed reply into its events. A pure function.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sce::llm {

// The payloads of server-sent events, or of the binary frames of an AWS event stream. One that is
// not whole is left out. Empty if the body is neither.
std::vector<std::string> EventsIn(std::string_view body);

}  // namespace sce::llm
