// Finds what an agent asked for in whatever a model wrote around it. Pure functions.
#pragma once

#include <string>
#include <string_view>
#include <variant>

#include "agents/messages.pb.h"

namespace sce::llm {

struct Unusable {
  std::string why;
};

// What follows the reasoning, which some servers leave in the text, with or without its first tag.
std::string_view WithoutReasoning(std::string_view reply);

// The last JSON object that is a proposal with something in it.
std::variant<pb::Proposal, Unusable> ReadProposal(std::string_view reply);

// The source that the reply gives: `base` with its SEARCH/REPLACE blocks applied, or else its last
// code block that holds `mark`. One that equals `base` is unusable.
std::variant<std::string, Unusable> ReadSource(std::string_view reply, std::string_view base,
                                               std::string_view mark);

}  // namespace sce::llm
