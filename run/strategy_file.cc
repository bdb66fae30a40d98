#include "run/strategy_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <string>

#include "base/error.h"
#include "base/files.h"
#include "base/suggest.h"
#include "base/text.h"
#include "strategy/schedule/catalogue.h"
#include "strategy/schedule/strategy_proto.h"

namespace sce {
namespace {

constexpr int64_t kMaxStrategyFileBytes = 1 << 20;

// "threads=256, unroll=4".
Parameters ParseParameterList(std::string_view text) {
  Parameters parameters;
  for (const std::string_view item : Split(text, ',')) {
    if (Trim(item).empty()) continue;
    const std::vector<std::string_view> sides = Split(item, '=');
    const std::string_view digits = Trim(sides.back());
    int64_t value = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    if (sides.size() != 2 || error != std::errc() || end != digits.data() + digits.size()) {
      throw InputError(fmt::format("expected name=number, got '{}'", Trim(item)));
    }
    parameters[std::string(Trim(sides.front()))] = value;
  }
  return parameters;
}

// "tile(threads=256) warp_shuffle", or "plain" for none.
Genes ParseTechniqueList(std::string_view text) {
  Genes genes;
  for (text = Trim(text); !text.empty() && text != "plain"; text = Trim(text)) {
    const std::string_view name = text.substr(0, text.find_first_of("( \t,"));
    Parameters& parameters = genes[std::string(name)];
    text = Trim(text.substr(name.size()));
    if (text.starts_with('(')) {
      const size_t close = text.find(')');
      if (close == std::string_view::npos) throw InputError(fmt::format("'{}(' lacks ')'", name));
      parameters = ParseParameterList(text.substr(1, close - 1));
      text.remove_prefix(close + 1);
    }
    if (text.starts_with(',')) text.remove_prefix(1);
  }
  return genes;
}

ProgramGenes ParseStrategyLine(const std::string& line) {
  ProgramGenes genes;
  for (const std::string_view part : Split(line, ';')) {
    if (Trim(part).empty()) continue;
    const size_t colon = part.find(':');
    if (colon == std::string_view::npos) {
      throw InputError(fmt::format("expected 'kind: techniques', got '{}'", Trim(part)));
    }
    RegionGenes region{std::string(Trim(part.substr(0, colon))),
                       ParseTechniqueList(part.substr(colon + 1))};
    if (region.kind == "partition") {
      genes.partition = std::move(region.genes);
    } else {
      genes.regions.push_back(std::move(region));
    }
  }
  return genes;
}

template <typename Item>
const Item& FindByName(const std::vector<Item>& items, std::string Item::*name_of,
                       std::string_view what, const std::string& name) {
  std::vector<std::string> names;
  for (const Item& item : items) {
    if (item.*name_of == name) return item;
    names.push_back(item.*name_of);
  }
  throw InputError(UnknownNameMessage(what, name, names));
}

// The resolver drops what it does not know, which would hide a typing mistake.
void CheckNames(const ProgramGenes& genes, const std::vector<CatalogueSection>& catalogue) {
  std::vector<RegionGenes> parts = genes.regions;
  if (parts.empty()) throw InputError("the strategy has no regions");
  parts.push_back({"partition", WithoutAnchors(genes.partition)});
  for (const RegionGenes& part : parts) {
    if (part.kind == "fallback") continue;
    const auto& section = FindByName(catalogue, &CatalogueSection::kind, "kind", part.kind);
    for (const auto& [name, parameters] : part.genes) {
      const auto& spec = FindByName(section.techniques, &TechniqueSpec::name, "technique", name);
      for (const auto& parameter : parameters) {
        FindByName(spec.parameters, &ParameterSpec::name, "parameter", parameter.first);
      }
    }
  }
}

}  // namespace

std::vector<ProgramGenes> ReadStrategyFile(const std::filesystem::path& file) {
  const std::string text = ReadText(file, kMaxStrategyFileBytes);
  std::vector<std::string_view> entries = Split(text, '\n');
  const bool one_document =
      std::ranges::any_of(entries, [](std::string_view line) { return Trim(line) == "}"; });
  if (one_document) entries = {text};

  const std::vector<CatalogueSection> catalogue = Catalogue(FindTarget("h100"));
  std::vector<ProgramGenes> strategies;
  for (size_t i = 0; i < entries.size(); ++i) {
    const std::string_view entry = Trim(entries[i]);
    if (entry.empty() || entry.starts_with('#')) continue;
    try {
      strategies.push_back(entry.starts_with('{') ? StrategyFromJson(entry)
                                                  : ParseStrategyLine(ToLower(entry)));
      CheckNames(strategies.back(), catalogue);
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}:{}: {}", file.string(), i + 1, error.what()));
    }
  }
  if (strategies.empty()) throw InputError(fmt::format("{}: holds no strategy", file.string()));
  return strategies;
}

}  // namespace sce
