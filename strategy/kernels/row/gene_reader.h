// Reads the genes that were asked for, and records what is made of them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "strategy/schedule/scheduler.h"

namespace sce::row {

// A technique is off until Keep() names it. The genes and the catalogue must outlive the reader.
class GeneReader {
 public:
  GeneReader(const Genes& asked, const std::vector<TechniqueSpec>& catalogue)
      : asked_(asked), catalogue_(catalogue) {}

  // Whether the technique was asked for and applies to the region.
  bool Wants(std::string_view technique) const;
  // The parameter, moved into the catalogue's range, or `otherwise` unless the technique is wanted.
  // A wanted technique that leaves the parameter out gets the middle of the range.
  int Value(std::string_view technique, std::string_view parameter, int otherwise) const;
  // The same, rounded down to a power of two.
  int PowerOfTwo(std::string_view technique, std::string_view parameter, int otherwise) const;

  void Keep(std::string_view technique, Parameters parameters = {});
  // Keeps the technique if it is wanted and `possible`, and returns whether it did.
  bool KeepIfWanted(std::string_view technique, bool possible = true);
  // Gives the cause for the repair of a technique, should it need one.
  void Explain(std::string_view technique, std::string cause);

  // Fills in the realised genes, and a repair for each difference from those asked for.
  void Report(RegionPlan& plan) const;

 private:
  const TechniqueSpec* Spec(std::string_view technique) const;
  std::string Cause(const std::string& technique) const;

  const Genes& asked_;
  const std::vector<TechniqueSpec>& catalogue_;
  Genes realised_;
  std::map<std::string, std::string, std::less<>> causes_;
};

// The powers of two from `first` to `last`.
std::vector<int64_t> Doublings(int64_t first, int64_t last);
int64_t FloorPowerOfTwo(int64_t value);
int64_t CeilPowerOfTwo(int64_t value);

// `genes` with the techniques of `more` switched on.
Genes With(Genes genes, const Genes& more);
// What `scheduler` makes of the candidates: the first `most` that differ and are not refused.
std::vector<Genes> RealisedSeeds(const Scheduler& scheduler, const ScheduleContext& context,
                                 const std::vector<Genes>& candidates, size_t most);

}  // namespace sce::row
