// How every scheduler reads genes, and records what it makes of them.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "strategy/schedule/genes.h"
#include "strategy/schedule/plan.h"

namespace sce {

// It starts with genes of any origin made into genes of the catalogue: what is unknown or does not
// apply is dropped, required techniques are added, and values are snapped. A parameter that is not
// given takes its value from `defaults`, else the middle of its list. The scheduler then changes
// what does not go together. A `cause` completes "..., as ".
class GeneReader {
 public:
  GeneReader(Genes asked, const std::vector<TechniqueSpec>& catalogue, const Genes& defaults = {});

  const Genes& genes() const { return genes_; }
  bool Has(const Technique& technique) const { return IsOn(genes_, technique); }
  bool WasAskedFor(const Technique& technique) const { return IsOn(asked_, technique); }
  // `otherwise` if the technique is off.
  int Get(const TechniqueParameter& parameter, int otherwise = 0) const;

  // Without a cause, the technique only names what the others imply, and is no repair.
  void Add(const Technique& technique, std::string_view cause = {});
  // Switches its technique on.
  void Set(const TechniqueParameter& parameter, int64_t value, std::string_view cause = {});
  // Drops the technique if `value` is `off`, and else sets it.
  void SetOrDrop(const TechniqueParameter& parameter, int64_t value, int64_t off,
                 std::string_view cause);
  void Drop(const Technique& technique, std::string_view cause = {});
  void DropAllBut(std::initializer_list<Technique> kept, std::string_view cause);
  // Drops the technique unless it is `possible`. Returns whether it is on.
  bool KeepIf(const Technique& technique, bool possible, std::string_view cause = {});

  // For a scheduler that works on a struct of its own: the genes in the end, and why they differ.
  void Replace(Genes genes) { genes_ = std::move(genes); }
  void Explain(const Technique& technique, std::string_view cause);
  void Explain(const TechniqueParameter& parameter, std::string_view cause);

  // A line for each difference from the genes that were asked for.
  std::vector<std::string> Repairs() const;
  // Sets the plan's realised genes, and adds the repairs.
  void Report(RegionPlan& plan) const;

 private:
  // Under a technique's name, or under "technique.parameter".
  std::string CauseOf(const std::string& key, std::string_view otherwise) const;

  Genes asked_;
  Genes genes_;
  std::map<std::string, std::string> causes_;
};

}  // namespace sce
