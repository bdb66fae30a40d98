#include "rag/project.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/hash.h"
#include "strategy/schedule/catalogue.h"

namespace sce {
namespace {

bool IsCommonFolder(const std::filesystem::path& folder) {
  std::error_code error;
  for (const char* common :
       std::array<const char*, 4>{std::getenv("HOME"), std::getenv("TMPDIR"), "/tmp", "/var/tmp"}) {
    if (common == nullptr) continue;
    const std::filesystem::path inner = std::filesystem::canonical(common, error);
    if (!error && std::ranges::mismatch(folder, inner).in1 == folder.end()) return true;
  }
  return folder == folder.root_path();
}

bool IsMarkedAsProject(const std::filesystem::path& folder) {
  std::error_code error;
  return std::ranges::any_of(std::array{".git", ".hg", ".svn", ".jj", "pyproject.toml", "setup.py"},
                             [&](const char* mark) { return exists(folder / mark, error); });
}

// Nothing if the catalogue lacks it.
std::optional<pb::Technique> AsInCatalogue(const pb::Technique& technique,
                                           const CatalogueSection& section) {
  const auto spec = std::ranges::find(section.techniques, technique.name(), &TechniqueSpec::name);
  if (spec == section.techniques.end()) return std::nullopt;
  pb::Technique known;
  known.set_name(spec->name);
  for (const ParameterSpec& parameter : spec->parameters) {
    const auto given = technique.parameters().find(parameter.name);
    if (given != technique.parameters().end() &&
        std::ranges::count(parameter.values, given->second) != 0) {
      (*known.mutable_parameters())[parameter.name] = given->second;
    }
  }
  return known;
}

}  // namespace

std::filesystem::path ProjectRoot(const std::filesystem::path& place) {
  std::error_code error;
  std::filesystem::path real = weakly_canonical(absolute(place), error);
  if (error) return place;
  const std::filesystem::path own = is_directory(real, error) ? real : real.parent_path();
  for (std::filesystem::path folder = own; !IsCommonFolder(folder); folder = folder.parent_path()) {
    if (IsMarkedAsProject(folder)) return folder;
  }
  return IsCommonFolder(own) ? real : own;
}

std::string ProjectId(const std::string& setting, const std::filesystem::path& place) {
  if (setting == "none") return "";
  if (setting != "auto") return Digest("named " + setting);
  const std::filesystem::path root = ProjectRoot(place);
  struct statx status {};
  if (::statx(AT_FDCWD, root.c_str(), 0, STATX_INO | STATX_BTIME, &status) != 0) return "";
  // The path alone would not do: containers mount one project after another at the same place.
  const int64_t born_s = (status.stx_mask & STATX_BTIME) != 0 ? status.stx_btime.tv_sec : 0;
  return Digest(fmt::format("{} {} {}", root.string(), status.stx_ino, born_s));
}

pb::Record PublicPart(const pb::Record& record) {
  static const std::vector<CatalogueSection> kSections = Catalogue(FindTarget("h100"));
  pb::Record part;
  *part.mutable_metrics() = record.metrics();
  part.mutable_device()->set_name(fmt::format("sm_{}", record.device().sm()));
  for (const pb::RegionStrategy& region : record.strategy().regions()) {
    pb::RegionStrategy& shown = *part.mutable_strategy()->add_regions();
    const auto section = std::ranges::find(kSections, region.kind(), &CatalogueSection::kind);
    if (section == kSections.end()) continue;
    shown.set_kind(section->kind);
    for (const pb::Technique& technique : region.techniques()) {
      if (auto known = AsInCatalogue(technique, *section)) *shown.add_techniques() = *known;
    }
  }
  return part;
}

}  // namespace sce
