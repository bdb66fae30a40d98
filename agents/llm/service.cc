#include "agents/llm/service.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <thread>

#include "agents/llm/dialects.h"
#include "agents/llm/responses.h"
#include "base/arithmetic.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/subprocess.h"
#include "base/text.h"

namespace sce::llm {
namespace {

constexpr size_t kLongestFailure = 400;
// A stream spends this much on the framing of one token.
constexpr size_t kStreamBytesPerToken = 512;
// A reply that keeps arriving may take this many times llm.timeout_s.
constexpr double kStreamTimeouts = 6;

// Redacted before it is cut, or half a key could stay.
std::string Tidy(const Secrets& secrets, const std::string& text) {
  return Printable(secrets.Redact(text).substr(0, kLongestFailure));
}

void RunCommand(const Model& model, const Options& options, pb::Exchange& exchange) {
  SubprocessOptions command{
      .argv = {model.name},
      .environment = {{"SCE_AGENT", exchange.agent()}, {"SCE_KEY", exchange.key()}}};
  if (model.temperature)
    command.environment["SCE_TEMPERATURE"] = fmt::format("{}", *model.temperature);
  const ProcessResult result =
      RunProcess(command, DeadlineIn(options.timeout_s), exchange.prompt());
  if (!result.status.ok()) {
    exchange.set_failure(
        fmt::format("{}: {}", result.timed_out ? "it took too long" : result.status.ToString(),
                    result.error_output));
  } else if (std::ssize(result.output) > kMostReplyBytes) {
    exchange.set_failure("the reply is too large");
  } else {
    exchange.set_reply(PlainText(result.output));
  }
}

// Doubles from half a second, less up to a quarter so that requests do not return together.
double BackOffS(int attempt, const std::string& key) {
  constexpr double kLongestS = 30;
  const double jitter = static_cast<double>(StableHash(key, attempt) % 256) / 1024;
  return std::min(std::ldexp(0.5, std::min(attempt, 16)), kLongestS) * (1 - jitter);
}

// A request that broke off is billed too. If none of its reply was seen, the model may have
// reasoned in silence up to the limit.
void AddTokens(const Reply& reply, const Options& options, pb::Exchange& exchange) {
  int64_t input_tokens = reply.input_tokens;
  int64_t output_tokens = reply.output_tokens;
  if (reply.broke_off || (input_tokens + output_tokens == 0 && reply.output_bytes > 0)) {
    if (input_tokens == 0) input_tokens = CeilDiv(std::ssize(exchange.prompt()), kBytesPerToken);
    output_tokens = reply.output_bytes == 0
                        ? options.reply_tokens
                        : std::max(output_tokens, CeilDiv(reply.output_bytes, kBytesPerToken));
    exchange.set_tokens_estimated(true);
  }
  exchange.set_input_tokens(exchange.input_tokens() + input_tokens);
  exchange.set_output_tokens(exchange.output_tokens() + output_tokens);
}

void CallService(const Model& model, const Options& options, const Secrets& secrets,
                 pb::Exchange& exchange) {
  constexpr double kLeastTryS = 0.5;
  const Deadline deadline = DeadlineIn(options.timeout_s);
  const auto left_s = [&] {
    return std::chrono::duration<double>(deadline - std::chrono::steady_clock::now()).count();
  };
  bool stream = true;
  for (int attempt = 0, retries = 0;; ++attempt) {
    const HttpRequest request = RequestFor(model, options, secrets, exchange.prompt(), stream);
    const HttpResponse response =
        Post(request, {left_s(), options.timeout_s, kStreamTimeouts * options.timeout_s,
                       kMostReplyBytes + kStreamBytesPerToken * options.reply_tokens});
    const Reply reply =
        ReadResponse(model.provider->dialect, response, exchange.prompt(), options.reply_tokens);
    AddTokens(reply, options, exchange);
    exchange.set_reply(reply.text);
    if (!reply.refusal) return;

    const Refusal& refusal = *reply.refusal;
    const std::string message = Tidy(secrets, refusal.message);
    // Streaming can need a permission of its own, and older servers lack its options.
    if (stream && refusal.kind == Refusal::kFinal &&
        ToLower(refusal.message).find("stream") != std::string::npos) {
      stream = false;
      continue;
    }
    const bool may_retry = (refusal.kind == Refusal::kRateLimit && options.retries > 0) ||
                           (refusal.kind == Refusal::kPassing && retries++ < options.retries);
    const double wait_s =
        std::max(refusal.wait_s, std::min(BackOffS(attempt, exchange.key()), left_s() / 2));
    if (may_retry && wait_s + kLeastTryS < left_s()) {
      LogDebug("{}: {}; trying again in {:.1f} s", model.Label(), message, wait_s);
      std::this_thread::sleep_for(std::chrono::duration<double>(wait_s));
    } else if (refusal.kind == Refusal::kFinal || response.unreachable) {
      throw EnvironmentError(
          fmt::format("{} at {}: {}; check its key, name, URL and balance, and llm.reply_tokens",
                      model.Label(), request.url, message));
    } else {
      return exchange.set_failure(message);
    }
  }
}

}  // namespace

void CheckUsable(const Model& model, const Options& options, const Secrets& secrets) {
  if (model.provider->UsesHttp()) RequestFor(model, options, secrets, "", true);
  if (model.provider->dialect == Dialect::kCommand && !FindProgram(model.name)) {
    throw EnvironmentError(
        fmt::format("{}: there is no such program; give its path", model.Label()));
  }
}

void Consult(const Model& model, const Options& options, const Secrets& secrets,
             pb::Exchange& exchange) {
  if (model.provider->UsesHttp()) {
    CallService(model, options, secrets, exchange);
  } else {
    RunCommand(model, options, exchange);
  }
  exchange.set_reply(secrets.Redact(exchange.reply()));
  exchange.set_failure(Tidy(secrets, exchange.failure()));
}

}  // namespace sce::llm
