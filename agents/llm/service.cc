#include "agents/llm/service.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <thread>

#include "agents/llm/dialects.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/subprocess.h"
#include "base/text.h"

namespace sce::llm {
namespace {

constexpr size_t kLongestFailure = 400;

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
  constexpr double kLongestS = 60;
  const double jitter = static_cast<double>(StableHash(key, attempt) % 256) / 1024;
  return std::min(std::ldexp(0.5, attempt), kLongestS) * (1 - jitter);
}

void CallService(const Model& model, const Options& options, const Secrets& secrets,
                 pb::Exchange& exchange) {
  const Deadline deadline = DeadlineIn(options.timeout_s);
  const auto left_s = [&] {
    return std::chrono::duration<double>(deadline - std::chrono::steady_clock::now()).count();
  };
  for (int attempt = 0;; ++attempt) {
    const HttpRequest request = RequestFor(model, options, secrets, exchange.prompt());
    const HttpResponse response = Post(request, left_s(), kMostReplyBytes);
    if (response.status == 200)
      return ReadSuccess(model.provider->dialect, response.body, exchange);
    const Refusal refusal = ReadRefusal(response);
    const std::string message = Tidy(secrets, refusal.message);
    const double wait_s = std::max(refusal.wait_s, BackOffS(attempt, exchange.key()));
    if (refusal.kind == Refusal::kPassing && attempt < options.retries && wait_s < left_s()) {
      LogDebug("{}: {}; trying again in {:.1f} s", model.Label(), message, wait_s);
      std::this_thread::sleep_for(std::chrono::duration<double>(wait_s));
    } else if (refusal.kind == Refusal::kFinal || response.unreachable) {
      throw EnvironmentError(fmt::format("{} at {}: {}; check its key, name, URL and balance",
                                         model.Label(), request.url, message));
    } else {
      return exchange.set_failure(message);
    }
  }
}

}  // namespace

void CheckUsable(const Model& model, const Options& options, const Secrets& secrets) {
  if (model.provider->UsesHttp()) RequestFor(model, options, secrets, "");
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
