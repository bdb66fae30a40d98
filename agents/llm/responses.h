// What each vendor's service sends back, whole or as a stream. Pure but for the clock.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "agents/llm/http.h"
#include "agents/llm/model.h"

namespace sce::llm {

struct Refusal {
  enum Kind : uint8_t {
    kPassing,       // Worth another try.
    kRateLimit,     // The same, for as long as the prompt has time.
    kOfThisPrompt,  // Other prompts may work.
    kFinal,         // None will, until the user acts.
  };
  Kind kind;
  std::string message;
  double wait_s = 0;  // The least that the service asks for.
};

struct Reply {
  std::string text;
  std::optional<Refusal> refusal;  // Why the text is not a whole answer.
  int64_t input_tokens = 0;        // Zero where the service gave no count.
  int64_t output_tokens = 0;
  int64_t output_bytes = 0;  // Of the text and the reasoning that arrived.
  bool broke_off = false;    // The service began to answer, and did not end.
};

// `prompt` and `reply_tokens` are those of the request.
Reply ReadResponse(Dialect dialect, const HttpResponse& response, const std::string& prompt,
                   int reply_tokens);

}  // namespace sce::llm
