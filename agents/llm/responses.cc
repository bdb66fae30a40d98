#include "agents/llm/responses.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "agents/llm/stream.h"
#include "base/lexer.h"
#include "base/text.h"

namespace sce::llm {
namespace {

using nlohmann::json;
using Pointers = std::vector<const char*>;

// Where a whole reply, or one event of a stream, has each thing. Counts are totals so far.
struct Layout {
  Pointers text;
  Pointers reasoning;
  Pointers stop;
  Pointers usage;
  Pointers input_tokens;  // Below one of `usage`, and to be added up.
  Pointers output_tokens;
};

Layout LayoutOf(Dialect dialect) {
  if (dialect == Dialect::kAnthropic) {
    return {{"/content", "/delta/text"},
            {"/delta/thinking"},
            {"/stop_reason", "/delta/stop_reason"},
            {"/usage", "/message/usage"},
            {"/input_tokens", "/cache_creation_input_tokens", "/cache_read_input_tokens"},
            {"/output_tokens"}};
  }
  if (dialect == Dialect::kBedrock) {
    return {{"/output/message/content", "/delta/text"},
            {"/delta/reasoningContent/text"},
            {"/stopReason"},
            {"/usage"},
            {"/inputTokens", "/cacheReadInputTokens", "/cacheWriteInputTokens"},
            {"/outputTokens"}};
  }
  if (dialect == Dialect::kGemini) {
    return {{"/candidates/0/content/parts"},
            {},
            {"/candidates/0/finishReason", "/promptFeedback/blockReason"},
            {"/usageMetadata"},
            {"/promptTokenCount"},
            {"/candidatesTokenCount", "/thoughtsTokenCount"}};
  }
  return {{"/choices/0/message/content", "/choices/0/delta/content"},
          {"/choices/0/delta/reasoning_content", "/choices/0/delta/reasoning"},
          {"/choices/0/finish_reason"},
          {"/usage"},
          {"/prompt_tokens"},
          {"/completion_tokens"}};
}

// Null for what is not JSON, or is nested deeper than any service nests.
json ParseBody(const std::string& body) {
  constexpr int kDeepest = 32;
  const auto shallow = [](int depth, json::parse_event_t /*event*/, json& /*value*/) {
    return depth <= kDeepest;
  };
  json parsed = json::parse(body, shallow, false);
  return parsed.is_discarded() ? json() : parsed;
}

// Null if it is not there.
const json& At(const json& document, const char* pointer) {
  static const json kMissing;
  const json::json_pointer path(pointer);
  return document.contains(path) ? document[path] : kMissing;
}

std::string TextAt(const json& document, const char* pointer) {
  const json& value = At(document, pointer);
  return value.is_string() ? value.get<std::string>() : "";
}

int64_t SumAt(const json& document, const char* base, const Pointers& pointers) {
  constexpr double kMostTokens = 1e12;
  double sum = 0;
  for (const char* pointer : pointers) {
    const json& value = At(At(document, base), pointer);
    if (value.is_number()) sum += std::clamp(value.get<double>(), 0.0, kMostTokens);
  }
  return static_cast<int64_t>(sum);
}

// Reasoning comes in blocks that have no `text`, or that are marked as thoughts.
std::string JoinedText(const json& blocks) {
  if (blocks.is_string()) return blocks;
  std::string text;
  for (const json& block : blocks) {
    if (At(block, "/thought") != true) text += TextAt(block, "/text");
  }
  return text;
}

std::string ErrorIn(const json& body) {
  return TextAt(body, "/error/message") + TextAt(body, "/message") + TextAt(body, "/Message") +
         TextAt(body, "/error");
}

bool SaysAny(const std::string& lower, std::initializer_list<const char*> phrases) {
  return std::ranges::any_of(
      phrases, [&](const char* phrase) { return lower.find(phrase) != std::string::npos; });
}

bool IsUnpaid(const std::string& lower) {
  return SaysAny(
      lower, {"insufficient_quota", "spend_limit", "credit_balance", "api usage limits", "perday"});
}

// Whether it is about the prompt's length or content. A window that the reply's limit alone fills
// fits no prompt.
bool BlamesThePrompt(const std::string& lower, int reply_tokens) {
  constexpr std::string_view kWindow = "context length is ";
  if (const size_t at = lower.find(kWindow); at != std::string::npos) {
    return std::strtoll(lower.c_str() + at + kWindow.size(), nullptr, 10) > reply_tokens;
  }
  return SaysAny(
      lower, {"context length", "context_length", "context window", "context size", "context limit",
              "too long", "input token", "content_policy", "content_filter", "content filter",
              "content exists risk", "invalid_prompt"});
}

Refusal RefusalOfStatus(const HttpResponse& response, int reply_tokens) {
  constexpr size_t kLongestMessage = 2000;
  const int status = response.status;
  const json body = ParseBody(response.body);
  std::string message = ErrorIn(body);
  if (message.empty() && response.body.size() <= kLongestMessage) message = response.body;
  Refusal refusal{Refusal::kFinal, fmt::format("HTTP {}: {}", status, message),
                  RetryAfterS(response)};
  for (const json& detail : At(body, "/error/details")) {
    refusal.wait_s = std::max(refusal.wait_s, std::atof(TextAt(detail, "/retryDelay").c_str()));
  }
  const std::string lower = ToLower(response.body);
  if (IsUnpaid(lower)) return refusal;
  if (status == 429) {
    refusal.kind = Refusal::kRateLimit;
  } else if (status == 408 || status == 409 || status == 424 || status >= 500) {
    refusal.kind = Refusal::kPassing;
  } else if (status == 413 ||
             ((status == 400 || status == 422) && BlamesThePrompt(lower, reply_tokens))) {
    refusal.kind = Refusal::kOfThisPrompt;
  }
  return refusal;
}

// Some local servers drop what does not fit their window, and say so only in their count. Every
// word takes a token or more. Their windows are multiples of 256.
bool WasCut(const std::string& prompt, int64_t input_tokens) {
  constexpr int64_t kWindowStep = 256;
  constexpr int64_t kFraming = 16;
  int64_t words = 0;
  for (size_t i = 0; i < prompt.size(); ++i) {
    words += IsWordCharacter(prompt[i]) && (i == 0 || !IsWordCharacter(prompt[i - 1])) ? 1 : 0;
  }
  const bool fills_a_window = (input_tokens + kFraming) % kWindowStep <= 2 * kFraming;
  return input_tokens >= kWindowStep / 2 && input_tokens < (fills_a_window ? words : words / 2);
}

// Nothing if the model ended by itself.
std::optional<std::string> WhyStopped(const std::string& stop) {
  const std::string lower = ToLower(stop);
  for (const char* normal : {"", "stop", "end_turn", "stop_sequence", "eos", "eos_token"}) {
    if (lower == normal) return std::nullopt;
  }
  if (lower == "length" || lower == "max_tokens") {
    return "the reply was cut off; raise llm.reply_tokens, or the server's context length";
  }
  if (lower == "model_context_window_exceeded") return "the context window cut the reply off";
  return fmt::format("the service stopped the reply ({})", stop);
}

}  // namespace

Reply ReadResponse(Dialect dialect, const HttpResponse& response, const std::string& prompt,
                   int reply_tokens) {
  if (response.status != 0 && response.status != 200) {
    return {.refusal = RefusalOfStatus(response, reply_tokens)};
  }
  std::vector<std::string> events = EventsIn(response.body);
  const bool streamed = !events.empty();
  if (!streamed) events = {response.body};  // A server need not stream when it is asked to.

  const Layout layout = LayoutOf(dialect);
  Reply reply;
  std::string stop;
  std::string error;
  bool ended = !streamed;
  bool unpaid = false;
  for (const std::string& event : events) {
    const json part = ParseBody(event);
    ended |= event == "[DONE]";
    if (!streamed && !part.is_object()) error = "no JSON";
    if (error.empty() && !(error = ErrorIn(part)).empty()) unpaid = IsUnpaid(ToLower(event));
    for (const char* text : layout.text) reply.text += JoinedText(At(part, text));
    for (const char* text : layout.reasoning) reply.output_bytes += std::ssize(TextAt(part, text));
    for (const char* reason : layout.stop) {
      if (stop.empty()) stop = TextAt(part, reason);
    }
    for (const char* usage : layout.usage) {
      reply.input_tokens = std::max(reply.input_tokens, SumAt(part, usage, layout.input_tokens));
      reply.output_tokens = std::max(reply.output_tokens, SumAt(part, usage, layout.output_tokens));
    }
  }
  reply.output_bytes += std::ssize(reply.text);

  const auto refused = [&](Refusal::Kind kind, std::string message) {
    reply.refusal = {kind, std::move(message)};
    return reply;
  };
  const bool whole = !stop.empty() || (ended && response.error.empty());
  reply.broke_off =
      !whole && (response.status == 200 || response.timed_out) && !response.unreachable;
  if (response.too_large) return refused(Refusal::kOfThisPrompt, "the reply is too large");
  if (unpaid) return refused(Refusal::kFinal, error);
  if (streamed && !error.empty()) return refused(Refusal::kPassing, error);
  if (!whole) {
    return refused(Refusal::kPassing,
                   response.error.empty() ? "the reply broke off" : response.error);
  }
  if (const auto why = WhyStopped(stop)) return refused(Refusal::kOfThisPrompt, *why);
  if (dialect == Dialect::kOpenAi && WasCut(prompt, reply.input_tokens)) {
    return refused(Refusal::kOfThisPrompt,
                   fmt::format("the server cut the prompt to {} tokens; raise its context length",
                               reply.input_tokens));
  }
  if (Trim(reply.text).empty()) {
    return refused(Refusal::kOfThisPrompt, fmt::format("the reply is empty ({}{})", stop, error));
  }
  return reply;
}

}  // namespace sce::llm
