// Every candidate that one search has evaluated, whichever agent made it.
#pragma once

#include <deque>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "agents/candidate.h"

namespace sce {

// The stage at which a team times candidates side by side.
inline constexpr std::string_view kCompareStage = "compare";

// Only its const methods may be called from several threads at once. Pointers to its candidates
// stay valid for as long as it lives.
class Population {
 public:
  // An island knows the candidates of its `parent` through Find, and in no other way. That must
  // outlive it, and not change meanwhile.
  explicit Population(const Population* parent = nullptr) : parent_(parent) {}

  void Add(Candidate candidate);
  // Attaches a later verdict or an alignment to the candidate that it names, if that is here.
  void Amend(const pb::Evaluation& later);
  void DiscountLuck(const std::function<double(const Candidate&)>& luck_ms);
  // Ranks this candidate first for as long as it is sound: it has won side by side with its
  // rivals, which says more than their screening times.
  void PinFirst(const std::string& id) { pinned_ = id; }

  // In order of birth.
  const std::deque<Candidate>& all() const { return candidates_; }
  const Candidate* Find(std::string_view id) const;

  // The sound candidates, the fastest first, but none with a math unit's setting that has missed
  // the precision.
  std::vector<const Candidate*> Ranked() const;
  // The fastest sound candidate, and the fastest verified one. Null if there is none.
  const Candidate* Leader() const;
  const Candidate* Elite() const;

  // The fastest candidate that is yet to be verified, if it beats the elite by more than `noise`.
  // After rejections, what all of those had in common counts against a candidate.
  const Candidate* Challenger(double noise) const;

  // The parents of a generation of `epoch`, the fastest first: at most `size`, out of that epoch's
  // children and the better half of as many from before it. The elite is always among them.
  std::vector<const Candidate*> Survivors(int epoch, int size) const;

  // `candidate` and its ancestors, in order of birth.
  std::vector<const Candidate*> Lineage(const Candidate& candidate) const;

 private:
  const Population* parent_;
  std::deque<Candidate> candidates_;
  std::string pinned_;
};

}  // namespace sce
