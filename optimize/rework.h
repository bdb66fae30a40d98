// Changes to a kernel in its author's own form, where the native translator has no say.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "agents/llm/client.h"
#include "agents/search_loop.h"
#include "optimize/inspector.h"

namespace sce {

// `client` may be null. What it is given must outlive it.
class Reworker : private Search {
 public:
  Reworker(const Subject& subject, Inspector& inspector, VersionLog& log, llm::Client* client)
      : subject_(subject),
        inspector_(inspector),
        log_(log),
        client_(client),
        text_(subject.kernel_text) {}

  // Has the language model mend the last version, a bounded number of times. Each try is a version.
  void Mend();

  // Rounds of the native search over block sizes, warps and stages, and of the model's rewrites.
  // Each round tries up to `tries` settings.
  void TuneTriton(int rounds, int tries);

 private:
  bool GoesOnTo(Round round) override;
  bool Breed(Round round) override;
  void Evaluate() override;
  bool Repair(int attempt) override;
  void Select() override;

  bool MayRepair(int attempt) const;
  // Judges it, and keeps it if it is the round's fastest.
  Verdict Enter(const Submission& submission);
  std::optional<std::string> Ask(const std::string& text, const std::string& findings);

  const Subject& subject_;
  Inspector& inspector_;
  VersionLog& log_;
  llm::Client* const client_;
  std::string text_;  // Of the version to go on from.
  Submission::Author author_ = Submission::kUser;
  int questions_ = 0;
  int tries_ = 0;
  std::set<std::string> tried_;

  // Of the round at hand.
  double least_ms_ = 0;
  std::optional<Submission> fastest_;
  std::optional<std::string> rewrite_;
  Verdict verdict_;  // On that.
};

}  // namespace sce
