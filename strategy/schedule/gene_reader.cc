#include "strategy/schedule/gene_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace sce {
namespace gene_reader {
namespace {

int64_t Snapped(const ParameterSpec& spec, int64_t wanted) {
  using enum Snapping::Rule;
  const auto [rule, least, most] = spec.snapping;
  if (rule == kLimits) return std::clamp(wanted, least, most);
  const std::vector<int64_t>& values = spec.values;
  wanted = std::clamp(wanted, values.front(), values.back());
  const auto above = std::ranges::lower_bound(values, wanted);
  if (rule == kBetween || *above == wanted) return wanted;
  // A tie goes to the smaller value, which needs fewer resources.
  return rule == kNearest && *above - wanted < wanted - above[-1] ? *above : above[-1];
}

std::string KeyOf(std::string_view technique, std::string_view parameter) {
  return fmt::format("{}.{}", technique, parameter);
}

}  // namespace
}  // namespace gene_reader

GeneReader::GeneReader(Genes asked, const std::vector<TechniqueSpec>& catalogue,
                       const Genes& defaults)
    : asked_(std::move(asked)) {
  for (const auto& technique : asked_) {
    const auto spec = std::ranges::find(catalogue, technique.first, &TechniqueSpec::name);
    if (spec == catalogue.end()) {
      causes_[technique.first] = "this kind of region has no such technique";
    } else if (!spec->applies) {
      causes_[technique.first] = fmt::format("its condition does not hold ({})", spec->condition);
    }
  }
  for (const TechniqueSpec& spec : catalogue) {
    if (!spec.applies || !(spec.required || asked_.contains(spec.name))) continue;
    Parameters& parameters = genes_[spec.name];
    for (const ParameterSpec& each : spec.parameters) {
      const int64_t usual =
          ParameterOr(defaults, spec.name, each.name, each.values[each.values.size() / 2]);
      parameters[each.name] =
          gene_reader::Snapped(each, ParameterOr(asked_, spec.name, each.name, usual));
    }
  }
}

int GeneReader::Get(const TechniqueParameter& parameter, int otherwise) const {
  return static_cast<int>(
      ParameterOr(genes_, parameter.technique->name, parameter.name, otherwise));
}

void GeneReader::Add(const Technique& technique, std::string_view cause) {
  if (!Has(technique)) Explain(technique, cause);
  SwitchOn(genes_, {technique});
}

void GeneReader::Set(const TechniqueParameter& parameter, int64_t value, std::string_view cause) {
  if (Get(parameter) != value) Explain(parameter, cause);
  SwitchOn(genes_, {parameter(value)});
}

void GeneReader::SetOrDrop(const TechniqueParameter& parameter, int64_t value, int64_t off,
                           std::string_view cause) {
  if (KeepIf(*parameter.technique, value != off, cause)) Set(parameter, value, cause);
}

void GeneReader::Drop(const Technique& technique, std::string_view cause) {
  if (Has(technique)) Explain(technique, cause);
  SwitchOff(genes_, {technique});
}

void GeneReader::DropAllBut(std::initializer_list<Technique> kept, std::string_view cause) {
  std::erase_if(genes_, [&](const auto& technique) {
    if (std::ranges::count(kept, technique.first, &Technique::name) > 0) return false;
    causes_[technique.first] = cause;
    return true;
  });
}

bool GeneReader::KeepIf(const Technique& technique, bool possible, std::string_view cause) {
  if (!possible) Drop(technique, cause);
  return Has(technique);
}

void GeneReader::Explain(const Technique& technique, std::string_view cause) {
  if (!cause.empty()) causes_[std::string(technique.name)] = cause;
}

void GeneReader::Explain(const TechniqueParameter& parameter, std::string_view cause) {
  if (!cause.empty())
    causes_[gene_reader::KeyOf(parameter.technique->name, parameter.name)] = cause;
}

std::string GeneReader::CauseOf(const std::string& key, std::string_view otherwise) const {
  const auto found = causes_.find(key);
  return found == causes_.end() ? std::string(otherwise) : found->second;
}

std::vector<std::string> GeneReader::Repairs() const {
  std::vector<std::string> repairs;
  for (const auto& [name, parameters] : asked_) {
    const auto kept = genes_.find(name);
    if (kept == genes_.end()) {
      repairs.push_back(fmt::format("{}: dropped, as {}", name,
                                    CauseOf(name, "it has no effect on this kernel")));
      continue;
    }
    for (const auto& [parameter, asked] : parameters) {
      const auto value = kept->second.find(parameter);
      if (value == kept->second.end()) {
        repairs.push_back(fmt::format("{}: it has no parameter {}", name, parameter));
      } else if (value->second != asked) {
        repairs.push_back(fmt::format("{}: {} is {} and not {}, as {}", name, parameter,
                                      value->second, asked,
                                      CauseOf(gene_reader::KeyOf(name, parameter),
                                              "that is the nearest that can be used here")));
      }
    }
  }
  for (const auto& [name, cause] : causes_) {
    if (genes_.contains(name) && !asked_.contains(name)) {
      repairs.push_back(fmt::format("{}: added, as {}", name, cause));
    }
  }
  return repairs;
}

void GeneReader::Report(RegionPlan& plan) const {
  plan.realised = genes_;
  std::ranges::move(Repairs(), std::back_inserter(plan.repairs));
}

}  // namespace sce
