#include "agents/llm/dialects.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "agents/llm/aws_signature.h"
#include "base/error.h"

namespace sce::llm {
namespace {

using nlohmann::json;

std::string Required(const Secrets& secrets, std::string_view name, const Model& model) {
  std::string value = secrets.Get(name);
  if (!value.empty()) return value;
  throw EnvironmentError(
      fmt::format("{} needs {}; export it, or put it in .env in this folder", model.Label(), name));
}

HttpRequest BedrockRequest(const Model& model, const std::string& url, const Secrets& secrets,
                           bool stream, HttpRequest request) {
  std::string region = secrets.Get("AWS_DEFAULT_REGION");
  if (region.empty() || !secrets.Get("AWS_REGION").empty()) {
    region = Required(secrets, "AWS_REGION", model);
  }
  const std::string host =
      fmt::format("https://bedrock-runtime.{}.amazonaws.com", UrlEncoded(region));
  request.url = fmt::format("{}/model/{}/{}", url.empty() ? host : url, UrlEncoded(model.name),
                            stream ? "converse-stream" : "converse");
  if (!request.headers.contains("authorization")) {
    SignForBedrock(
        {region, Required(secrets, "AWS_ACCESS_KEY_ID", model),
         Required(secrets, "AWS_SECRET_ACCESS_KEY", model), secrets.Get("AWS_SESSION_TOKEN")},
        std::time(nullptr), request);
  }
  return request;
}

json BodyFor(const Model& model, int reply_tokens, const std::string& prompt, bool stream) {
  const json plain = json::array({{{"role", "user"}, {"content", prompt}}});
  const json blocks = json::array({{{"text", prompt}}});
  // Many models refuse any temperature, so none is sent unless the user gives one.
  const auto settings = [&](const char* limit) {
    json chosen = {{limit, reply_tokens}};
    if (model.temperature) chosen["temperature"] = *model.temperature;
    return chosen;
  };
  if (model.provider->dialect == Dialect::kBedrock) {
    return {{"messages", json::array({{{"role", "user"}, {"content", blocks}}})},
            {"inferenceConfig", settings("maxTokens")}};
  }
  if (model.provider->dialect == Dialect::kGemini) {
    return {{"contents", json::array({{{"role", "user"}, {"parts", blocks}}})},
            {"generationConfig", settings("maxOutputTokens")}};
  }
  json body = settings(model.provider->name == "openai" ? "max_completion_tokens" : "max_tokens");
  body.update({{"model", model.name}, {"messages", plain}});
  if (stream) body["stream"] = true;
  if (stream && model.provider->dialect == Dialect::kOpenAi) {
    body["stream_options"] = {{"include_usage", true}};
  }
  return body;
}

}  // namespace

HttpRequest RequestFor(const Model& model, const Options& options, const Secrets& secrets,
                       const std::string& prompt, bool stream) {
  const Provider& provider = *model.provider;
  std::string url = options.url == kNone ? std::string(provider.url) : options.url;
  url.erase(url.find_last_not_of('/') + 1);
  const std::string key = provider.needs_key ? Required(secrets, provider.key_variable, model)
                                             : secrets.Get(provider.key_variable);
  HttpRequest request{.headers = {{"content-type", "application/json"}},
                      .body = BodyFor(model, options.reply_tokens, prompt, stream)
                                  .dump(-1, ' ', false, json::error_handler_t::replace)};
  if (provider.dialect == Dialect::kAnthropic) {
    request.url = url + "/v1/messages";
    request.headers.insert({{"x-api-key", key}, {"anthropic-version", "2023-06-01"}});
  } else if (provider.dialect == Dialect::kGemini) {
    request.url = fmt::format("{}/v1beta/models/{}:{}", url, UrlEncoded(model.name),
                              stream ? "streamGenerateContent?alt=sse" : "generateContent");
    request.headers["x-goog-api-key"] = key;
  } else {
    request.url = url + "/chat/completions";
    if (!key.empty()) request.headers["authorization"] = "Bearer " + key;
  }
  return provider.dialect == Dialect::kBedrock
             ? BedrockRequest(model, url, secrets, stream, request)
             : request;
}

}  // namespace sce::llm
