// One POST, through libcurl. Thread-safe. It follows no redirect, so a key goes to one host only.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace sce::llm {

struct HttpRequest {
  std::string url;
  std::map<std::string, std::string> headers;  // In lower case.
  std::string body;
};

struct HttpResponse {
  int status = 0;                              // Zero if no response came.
  std::map<std::string, std::string> headers;  // In lower case.
  std::string body;
  std::string error;         // Why none came, or only a part.
  bool unreachable = false;  // Not even a connection was made.
  bool timed_out = false;
  bool too_large = false;
};

struct HttpLimits {
  double wait_s;   // For the whole exchange, however the server keeps it alive with empty lines.
  double pause_s;  // While JSON keeps arriving, only a pause of this length ends it,
  double most_s;   // or this time in all.
  size_t most_bytes;
};
HttpResponse Post(const HttpRequest& request, const HttpLimits& limits);

// How long the response's headers ask to wait; zero if they do not.
double RetryAfterS(const HttpResponse& response);

// Percent-encodes all but letters, digits, "-._~" and `kept`.
std::string UrlEncoded(std::string_view text, std::string_view kept = "");

}  // namespace sce::llm
