#include "agents/llm/stream.h"

#include <cstdint>
#include <utility>

#include "base/text.h"

namespace sce::llm {
namespace {

size_t BigEndianAt(std::string_view bytes, size_t at) {
  size_t number = 0;
  for (const char byte : bytes.substr(at, 4)) number = number << 8 | static_cast<uint8_t>(byte);
  return number;
}

// A frame is its length, its headers' length, a checksum, the headers, the payload and a checksum.
std::vector<std::string> AwsFramesIn(std::string_view body) {
  constexpr size_t kPreludeBytes = 12;
  constexpr size_t kChecksumBytes = 4;
  std::vector<std::string> payloads;
  while (body.size() >= kPreludeBytes) {
    const size_t frame_bytes = BigEndianAt(body, 0);
    const size_t start = kPreludeBytes + BigEndianAt(body, 4);
    if (frame_bytes > body.size() || start + kChecksumBytes > frame_bytes) break;
    payloads.emplace_back(body.substr(start, frame_bytes - kChecksumBytes - start));
    body.remove_prefix(frame_bytes);
  }
  return payloads;
}

// An event's data may have several lines, and an empty line ends it.
std::vector<std::string> ServerSentEventsIn(std::string_view body) {
  constexpr std::string_view kField = "data:";
  std::vector<std::string> payloads;
  std::string data;
  for (const std::string_view line : Split(body, '\n')) {
    if (line.starts_with(kField)) data += Trim(line.substr(kField.size()));
    if (Trim(line).empty() && !data.empty()) payloads.push_back(std::exchange(data, {}));
  }
  return payloads;
}

}  // namespace

std::vector<std::string> EventsIn(std::string_view body) {
  return body.starts_with('\0') ? AwsFramesIn(body) : ServerSentEventsIn(body);
}

}  // namespace sce::llm
