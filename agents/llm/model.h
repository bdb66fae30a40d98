// Which models answer, and where.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sce::llm {

enum class Dialect : uint8_t {
  kOpenAi,
  kAnthropic,
  kBedrock,
  kGemini,
  kCommand,
  kMailbox,
  kReplay
};

struct Provider {
  std::string_view name;
  Dialect dialect;
  std::string_view url;  // Bedrock's depends on the region.
  std::string_view key_variable;
  bool needs_key = false;

  bool UsesHttp() const { return dialect <= Dialect::kGemini; }
};

struct Model {
  const Provider* provider;
  std::string name;  // For `command` the program, and for `replay` the transcript.
  std::optional<double> temperature;

  std::string Label() const { return std::string(provider->name) + "/" + name; }
};

// Reads "openai/gpt-5@0.7,deepseek/deepseek-v4-pro". Throws InputError.
std::vector<Model> ParsePool(std::string_view text);

// Dollars for a million tokens.
struct Price {
  double input;
  double output;
};
// Reads "openai/gpt-5=1.25:10,...", or "none". The keys are models' labels. Throws InputError.
std::map<std::string, Price> ParsePrices(std::string_view text);

}  // namespace sce::llm
