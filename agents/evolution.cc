#include "agents/evolution.h"

#include <algorithm>
#include <utility>

#include "agents/delegation.h"
#include "agents/region_ledger.h"

namespace sce {
namespace {

// Verifying is dear, so a round gives up after this many challengers have not passed, or after
// twice as many if only the plain kernel would be left.
constexpr int kMostFailedChallengers = 4;

}  // namespace

void Evolution::Run(std::span<const ProgramGenes> given, const Written* written) {
  advice_ = prophet_.Advise(nullptr);
  if (native_ && written == nullptr) children_ = manager_.Seed(given, advice_);
  RunGeneration(*this, Round{});
  if (written != nullptr && population_.all().empty()) {
    examiner_.Screen({translator_.Adopt({.origin = "given", .claimed = given.front()}, *written)},
                     round_);
  }
  CloseEpoch();
  RunEpochs(*this, options_.epochs, options_.generations);
  Conclude();
  const bool is_late = hooks_.past_limit && hooks_.past_limit();
  if (options_.pytorch_regions && task_.measured() && !is_late) TryPyTorch();
}

void Evolution::TryPyTorch() {
  const Candidate* elite = population_.Elite();
  if (elite == nullptr || elite->written || DelegatesToPyTorch(elite->genes())) return;
  const std::optional<Draft> mixed =
      Delegate(task_, translator_, population_, *elite, options_.noise,
               [&](const Draft& draft) { return examiner_.Probe(draft); });
  if (!mixed) return;
  if (population_.Find(mixed->id) == nullptr) examiner_.Screen({*mixed}, round_);
  const Candidate& candidate = *population_.Find(mixed->id);
  if (candidate.sound() && !candidate.verification) examiner_.Verify(candidate, round_);
}

bool Evolution::BeginEpoch(int epoch) {
  advice_ = prophet_.Advise(population_.Leader());
  if (hooks_.steer && options_.roofline) hooks_.steer(*this, advice_);
  guidance_.push_back(advice_);
  if (!orchestrator_.Leads(epoch)) return true;
  RunIslands(epoch, advice_);  // In team/islands.cc: each worker runs the generations.
  return false;
}

// Language models think while the native children are compiled and measured. What the journal
// holds of the round takes the place of as many children.
bool Evolution::Breed(Round round) {
  if (native_ && round.epoch > 0) children_ = manager_.Breed(population_, advice_, round);
  round_ = round;
  if (hooks_.on_round) hooks_.on_round(round);
  if (models_ && !examiner_.WasPassed(round)) {
    std::vector<Candidate> parents;
    for (const Candidate* each : population_.Survivors(round.epoch, options_.population))
      parents.push_back(*each);
    models_->Begin(round, advice_, parents);
  }
  const size_t wanted = children_.size();
  const size_t recalled = examiner_.Recall(round);
  if (examiner_.WasPassed(round)) {
    DiscountLuck();
    children_.clear();
    return false;
  }
  std::erase_if(children_, [&](const Draft& child) { return population_.Find(child.id); });
  children_.resize(std::min(children_.size(), wanted - std::min(wanted, recalled)));
  return true;
}

// The Translator applies each child, and the judge screens it. One generation of a large program
// can outlast a time limit, so there they go a few at a time.
void Evolution::Evaluate() {
  std::vector<Draft> left = std::exchange(children_, {});
  const bool in_parts =
      hooks_.past_limit && !left.empty() && translator_.CutFor(left[0].genes().partition).IsLarge();
  for (auto next = left.begin(); next != left.end();) {
    if (in_parts && population_.Leader() != nullptr && hooks_.out_of_time()) {
      has_dropped_children_ = true;
      return;
    }
    const auto end =
        in_parts ? next + std::min(next - left.begin() + 1, left.end() - next) : left.end();
    examiner_.Screen({next, end}, round_);
    next = end;
  }
}

// A repair that was dropped for lack of time would only be proposed again.
bool Evolution::Repair(int /*attempt*/) {
  if (has_dropped_children_ && population_.Leader() != nullptr) return false;
  children_ = revisor_.Repair(population_, round_);
  return !children_.empty();
}

void Evolution::Select() {
  DiscountLuck();
  if (native_ && !(hooks_.past_limit && hooks_.past_limit()))
    examiner_.Screen(manager_.Recombine(population_), round_);
  if (models_) models_->Finish();
  DiscountLuck();
}

void Evolution::DiscountLuck() {
  const Candidate* leader = population_.Leader();
  if (leader == nullptr || !RegionBreeder::CanBreed(*leader)) return;
  const RegionLedger ledger(task_, translator_, population_, *leader);
  population_.DiscountLuck([&](const Candidate& each) { return ledger.LuckMs(each); });
}

// Emulating is too slow to do each epoch, so without a GPU only Conclude selects an elite. The
// first population's leader is mostly overtaken at once, and is verified only if that is needed.
void Evolution::CloseEpoch() {
  const bool can_wait = round_.epoch == 0 && !models_ && options_.team.workers == 0 &&
                        !prophet_.AtRoofline(population_.Leader());
  if (task_.measured() && !can_wait && !examiner_.WasPassed(round_)) SelectElite();
  if (hooks_.on_epoch_end) hooks_.on_epoch_end(population_, round_.epoch);
  if (!hooks_.goes_on || round_.epoch == 0) return;
  Conclude();
  if (!hooks_.goes_on(Winner())) stopped_by_ = "enough";
}

const Candidate* Evolution::Winner() const {
  if (const Candidate* elite = population_.Elite()) return elite;
  for (const Candidate* candidate : population_.Ranked()) {
    if (candidate->verification) return candidate;
  }
  return nullptr;
}

std::vector<pb::RegionResult> Evolution::RegionResults() {
  const Candidate* leader = population_.Leader();
  if (leader == nullptr) return {};
  return RegionLedger(task_, translator_, population_, *leader).Results();
}

void Evolution::SelectElite() {
  const auto verify = [&] {
    Evaluate();
    VerifyChallengers();
  };
  EvaluateAndRepair(verify, [&](int attempt) { return Repair(attempt); });
}

void Evolution::VerifyChallengers() {
  while (const Candidate* challenger = population_.Challenger(options_.noise)) {
    int failed = 0;
    for (const Candidate& candidate : population_.all()) {
      if (!candidate.verification || candidate.verified() || candidate.written) continue;
      if (RoundOf(*candidate.verification) != round_) continue;
      // With no reference, the judge could say nothing about any other candidate either.
      if (candidate.verification->outcome() == NameOf(Reason::kUndecided)) return;
      ++failed;
    }
    if (failed >= kMostFailedChallengers * (population_.Elite() != nullptr ? 1 : 2)) return;
    examiner_.Verify(*challenger, round_);
  }
}

// If all else has failed, the plain kernel is the last resort.
void Evolution::Conclude() {
  SelectElite();
  if (population_.Elite() != nullptr || options_.repair_tries == 0 || !native_) return;
  const auto inconclusive = [](const Candidate& each) {
    return each.verification && each.sound() && !each.written;
  };
  if (stopped_by_ == "cannot_run" || std::ranges::any_of(population_.all(), inconclusive)) return;

  auto planned = translator_.Plan({});
  auto* plain = std::get_if<Draft>(&planned);
  if (plain == nullptr) return;
  plain->origin = kPlainOrigin;
  if (population_.Find(plain->id) == nullptr) examiner_.Screen({*plain}, round_);
  const Candidate& candidate = *population_.Find(plain->id);
  if (candidate.sound() && !candidate.verification) examiner_.Verify(candidate, round_);
}

bool Evolution::GoesOnTo(Round round) {
  if (examiner_.WasReached(round)) return true;
  if (!stopped_by_.empty()) return false;
  const auto cannot_run = [](const Candidate& candidate) {
    return candidate.screening.outcome() == NameOf(Reason::kTooLarge) ||
           candidate.screening.outcome() == NameOf(Reason::kUndecided);
  };
  if (!population_.all().empty() && std::ranges::all_of(population_.all(), cannot_run)) {
    stopped_by_ = "cannot_run";
  } else if (prophet_.AtRoofline(task_.measured() ? population_.Elite() : population_.Leader()) ||
             (!models_ && options_.team.workers == 0 && prophet_.HasStalled(population_))) {
    stopped_by_ = "roofline";
  } else if (!native_ && models_ && models_->over_limit()) {
    stopped_by_ = "llm_limit";
  } else if (hooks_.out_of_time && hooks_.out_of_time()) {
    stopped_by_ = "time_limit";
  }
  return stopped_by_.empty();
}

void Evolution::DisqualifyElite(const Verdict& verdict) {
  examiner_.Disqualify(*population_.Elite(), verdict, round_);
  Conclude();
}

Evolution::Evolution(const Task& task, const SearchOptions& options,
                     const SearchResources& resources, SearchHooks hooks)
    : Evolution(task, options, resources, std::move(hooks), nullptr, 0) {}

Evolution::Evolution(const Task& task, const SearchOptions& options,
                     const SearchResources& resources, SearchHooks hooks, const Population* parent,
                     int worker)
    : task_(task),
      options_(options),
      resources_(resources),
      hooks_(std::move(hooks)),
      model_(resources.model),
      population_(parent),
      translator_(task, resources.compile, resources.pool, resources.compile_source),
      revisor_(task, options, translator_, model_),
      prophet_(task, options, translator_),
      manager_(task, options, translator_, revisor_, prophet_, model_,
               options.rag ? resources.retriever : nullptr),
      examiner_(task, translator_, resources.judge, resources.journal, model_, population_, worker),
      orchestrator_(task, options, translator_, revisor_, examiner_, population_,
                    options.rag ? resources.retriever : nullptr),
      native_(resources.client == nullptr || !resources.client->options().only) {
  if (resources.client == nullptr) return;
  models_.emplace(task, options, *resources.client, translator_, prophet_, examiner_, population_,
                  options.rag ? resources.retriever : nullptr, resources.history);
}

}  // namespace sce
