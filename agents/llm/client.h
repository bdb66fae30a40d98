// The one way that agents reach a language model: it picks the model, keeps the transcript and the
// ledger, and bounds how many requests are out at once.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <semaphore>
#include <string>
#include <vector>

#include "agents/llm/ledger.h"
#include "agents/llm/prompts.h"
#include "agents/llm/secrets.h"
#include "base/line_file.h"

namespace sce::llm {

inline constexpr std::string_view kPromptSuffix = ".prompt.txt";
inline constexpr std::string_view kReplySuffix = ".reply.txt";

struct Question {
  std::string key;  // As in pb::Exchange, and fit for a file's name.
  int problem = 0;
  std::string agent;
  std::string prompt;
  // For a model that has none of its own. One that refuses it is asked again without.
  std::optional<double> temperature;
};

struct Answer {
  enum Status : uint8_t {
    kReplied,
    kFailed,     // `text` says why.
    kInMailbox,  // The prompt waits there for its reply.
    kOverLimit,  // Nothing was asked.
  };
  Status status;
  std::string text;
};

// Throws InputError or EnvironmentError unless a Client could work with these. It sends nothing.
void CheckOptions(const Options& options);

// Thread-safe.
class Client {
 public:
  // `options` have passed CheckOptions. `folder` gets transcript.jsonl, and the mailbox.
  Client(const Options& options, const std::filesystem::path& folder);

  const Options& options() const { return options_; }
  const Prompts& prompts() const { return prompts_; }
  const Ledger& ledger() const { return ledger_; }
  std::filesystem::path mailbox() const { return folder_ / "mailbox"; }

  // A key that the transcript already holds is answered from there, so a resumed run pays nothing
  // twice. Throws EnvironmentError if the provider cannot be used at all.
  Answer Ask(const Question& question);

 private:
  // False if the mailbox has no reply yet.
  bool Obtain(const Model& model, std::optional<double> temperature, pb::Exchange& exchange);

  const Options options_;
  const std::filesystem::path folder_;
  const Secrets secrets_;
  const Prompts prompts_;
  Ledger ledger_;
  LineFile transcript_;
  std::map<std::string, pb::Exchange> earlier_;   // By key.
  std::map<std::string, pb::Exchange> replayed_;  // By key.
  std::counting_semaphore<> places_;
};

}  // namespace sce::llm
