#include "experiments/paper/techniques.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "report/run_files.h"
#include "run/results.h"
#include "strategy/schedule/catalogue.h"
#include "strategy/schedule/strategy_proto.h"

namespace sce::report {
namespace {

constexpr std::string_view kProductKind = "contract";

// For each winner that has a product: that region's techniques, less those that its PTX lacks.
std::vector<Genes> CreditedProducts(const RunJson& results) {
  std::vector<Genes> products;
  for (const RunJson& row : results.at("problems")) {
    if (TextIn(row, "family") != "matmul" || row.at("status") != "verified") continue;
    const std::vector<RegionGenes> regions = StrategyFromJson(row.at("strategy").dump()).regions;
    const auto product = std::ranges::find(regions, kProductKind, &RegionGenes::kind);
    if (product == regions.end()) continue;
    const RunJson& lacking = FieldIn(row, "unconfirmed_techniques");
    std::erase_if(products.emplace_back(product->genes), [&](const auto& technique) {
      const std::string label = fmt::format("{}:{}", product - regions.begin(), technique.first);
      return std::count(lacking.begin(), lacking.end(), label) > 0;
    });
  }
  return products;
}

std::vector<TechniqueSpec> ProductTechniques(const Target& target) {
  const std::vector<CatalogueSection> sections = Catalogue(target);
  return std::ranges::find(sections, kProductKind, &CatalogueSection::kind)->techniques;
}

bool Uses(const Genes& genes, const RunJson& technique) {
  const std::vector<std::string> ours = technique.at("ours");
  return std::ranges::any_of(ours, [&](const std::string& name) {
    if (!genes.contains(name) || !technique.contains("stages")) return genes.contains(name);
    const int64_t stages = ParameterOr(genes, name, "stages", 0);
    return stages >= technique["stages"].at(0) && stages <= technique["stages"].at(1);
  });
}

}  // namespace

Section MatmulTechniques(const RunJson& results, const RunJson& paper) {
  const std::vector<Genes> products = CreditedProducts(results);
  const std::vector<TechniqueSpec> catalogue = ProductTechniques(TargetOf(results));
  Section section{
      .title = "Techniques of the matrix products",
      .text =
          "As alignment read them back from the matmul family's winners that have a "
          "contraction. A technique with a mark counts only where the PTX has that mark; the "
          "others leave none, and are read from the resolved plan. sce issues its tensor-core "
          "instructions as inline PTX.",
      .columns = {"Technique", fmt::format("Paper, of {}", paper.at("matmul_kernels").get<int>()),
                  fmt::format("sce, of {}", products.size()), "In the catalogue", "Read from"}};

  std::set<std::string> listed;
  const auto add = [&](const RunJson& technique) {
    const std::vector<std::string> ours = technique.at("ours");
    const auto count =
        std::ranges::count_if(products, [&](const Genes& genes) { return Uses(genes, technique); });
    if (count == 0 && !technique.contains("kernels")) return;
    const bool marked = std::ranges::any_of(catalogue, [&](const TechniqueSpec& spec) {
      return spec.name == ours.front() && !spec.ptx_evidence.empty();
    });
    listed.insert(ours.begin(), ours.end());
    section.rows.push_back(
        {technique.at("name"), technique.contains("kernels") ? technique["kernels"].dump() : "",
         std::to_string(count), fmt::format("{}", fmt::join(ours, ", ")), marked ? "PTX" : "plan"});
  };
  for (const RunJson& technique : paper.at("techniques")) add(technique);
  for (const TechniqueSpec& spec : catalogue) {
    if (listed.contains(spec.name)) continue;
    add({{"name", fmt::format("Other: {}", NameOf(spec.group))},
         {"ours", RunJson::array({spec.name})}});
  }
  return section;
}

}  // namespace sce::report
