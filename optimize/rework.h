// Changes to a kernel in its author's own form, where the native translator has no say.
#pragma once

#include <optional>
#include <string>

#include "agents/llm/client.h"
#include "optimize/inspector.h"

namespace sce {

// `client` may be null. What it is given must outlive it.
class Reworker {
 public:
  Reworker(const Subject& subject, Inspector& inspector, VersionLog& log, llm::Client* client)
      : subject_(subject),
        inspector_(inspector),
        log_(log),
        client_(client),
        text_(subject.kernel_text) {}

  // Has the language model mend the last version, a bounded number of times. Each try is a version.
  void Repair();

  // Rounds of the native search over block sizes, warps and stages, and of the model's rewrites.
  // Each round tries up to `tries` settings.
  void TuneTriton(int tries);

 private:
  std::optional<std::string> Ask(const std::string& text, const std::string& findings);

  const Subject& subject_;
  Inspector& inspector_;
  VersionLog& log_;
  llm::Client* const client_;
  std::string text_;  // Of the version to go on from.
  Submission::Author author_ = Submission::kUser;
  int questions_ = 0;
};

}  // namespace sce
