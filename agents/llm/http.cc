#include "agents/llm/http.h"

#include <curl/curl.h>
#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <ctime>
#include <memory>

#include "base/error.h"
#include "base/subprocess.h"
#include "base/text.h"

namespace sce::llm {
namespace {

struct Receiver {
  HttpResponse response;
  HttpLimits limits;
  Deadline deadline;

  static size_t OnBody(char* data, size_t /*one*/, size_t size, void* own) {
    auto& [response, limits, deadline] = *static_cast<Receiver*>(own);
    response.too_large = response.body.size() + size > limits.most_bytes;
    if (response.too_large) return 0;
    response.body.append(data, size);
    if (std::string_view(data, size).find('{') != std::string_view::npos) {
      deadline = std::max(deadline, DeadlineIn(limits.pause_s));
    }
    return size;
  }

  // libcurl calls it about once a second, and gives up if it returns 1.
  static int OnProgress(void* own, curl_off_t /*due*/, curl_off_t /*received*/,
                        curl_off_t /*to_send*/, curl_off_t /*sent*/) {
    return std::chrono::steady_clock::now() > static_cast<Receiver*>(own)->deadline ? 1 : 0;
  }

  static size_t OnHeader(char* data, size_t /*one*/, size_t size, void* own) {
    const std::string_view line(data, size);
    const size_t colon = line.find(':');
    auto& headers = static_cast<Receiver*>(own)->response.headers;
    if (colon != std::string_view::npos) {
      headers[ToLower(line.substr(0, colon))] = Trim(line.substr(colon + 1));
    }
    return size;
  }
};

}  // namespace

HttpResponse Post(const HttpRequest& request, const HttpLimits& limits) {
  constexpr long kConnectTimeoutS = 30;
  static const CURLcode kStarted = curl_global_init(CURL_GLOBAL_DEFAULT);
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(
      kStarted == CURLE_OK ? curl_easy_init() : nullptr, curl_easy_cleanup);
  if (handle == nullptr) throw EnvironmentError("libcurl does not start");
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
      curl_slist_append(nullptr, "Expect:"), curl_slist_free_all);
  for (const auto& [name, value] : request.headers) {
    curl_slist_append(headers.get(), fmt::format("{}: {}", name, value).c_str());
  }
  Receiver receiver{{}, limits, DeadlineIn(limits.wait_s)};
  CURL* curl = handle.get();
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.body.data());
  curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, std::max(1L, static_cast<long>(limits.most_s * 1000)));
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, Receiver::OnProgress);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &receiver);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectTimeoutS);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Receiver::OnBody);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &receiver);
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, Receiver::OnHeader);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &receiver);

  HttpResponse& response = receiver.response;
  if (const CURLcode code = curl_easy_perform(curl); code != CURLE_OK) {
    curl_off_t ready_us = 0;
    curl_easy_getinfo(curl, CURLINFO_PRETRANSFER_TIME_T, &ready_us);
    response.timed_out = code == CURLE_OPERATION_TIMEDOUT || code == CURLE_ABORTED_BY_CALLBACK;
    response.error = curl_easy_strerror(response.timed_out ? CURLE_OPERATION_TIMEDOUT : code);
    response.unreachable = ready_us == 0 || code == CURLE_COULDNT_CONNECT ||
                           code == CURLE_COULDNT_RESOLVE_HOST ||
                           code == CURLE_PEER_FAILED_VERIFICATION;
  }
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  response.status = static_cast<int>(status);
  return response;
}

double RetryAfterS(const HttpResponse& response) {
  const auto header = [&](const char* name) {
    const auto found = response.headers.find(name);
    return found == response.headers.end() ? "" : found->second.c_str();
  };
  if (const double wait_ms = std::atof(header("retry-after-ms")); wait_ms > 0)
    return wait_ms / 1000;
  const char* wait = header("retry-after");
  if (std::isalpha(static_cast<unsigned char>(*wait)) == 0) return std::max(0.0, std::atof(wait));
  return std::max(0.0, std::difftime(curl_getdate(wait, nullptr), std::time(nullptr)));
}

std::string UrlEncoded(std::string_view text, std::string_view kept) {
  std::string encoded;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool plain = (byte < 0x80 && std::isalnum(byte) != 0) ||
                       std::string_view("-._~").find(letter) != std::string_view::npos ||
                       kept.find(letter) != std::string_view::npos;
    encoded += plain ? std::string(1, letter) : fmt::format("%{:02X}", byte);
  }
  return encoded;
}

}  // namespace sce::llm
