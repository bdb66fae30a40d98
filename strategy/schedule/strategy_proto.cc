#include "strategy/schedule/strategy_proto.h"

#include <google/protobuf/util/json_util.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "strategy/proto/strategy.pb.h"
#include "strategy/schedule/catalogue.h"

namespace sce {
namespace {

using TechniqueList = google::protobuf::RepeatedPtrField<pb::Technique>;

pb::GeneGroup GroupInCatalogue(const std::string& kind, const std::string& name) {
  // A technique's group is the same on every target.
  static const std::vector<CatalogueSection> kCatalogue = Catalogue(FindTarget("h100"));
  for (const CatalogueSection& section : kCatalogue) {
    if (section.kind != kind) continue;
    for (const TechniqueSpec& spec : section.techniques) {
      if (spec.name == name) return static_cast<pb::GeneGroup>(spec.group);
    }
  }
  return pb::GENE_GROUP_UNSPECIFIED;
}

void FillTechniqueList(const std::string& kind, const Genes& genes, TechniqueList& list) {
  for (const auto& [name, parameters] : genes) {
    pb::Technique& technique = *list.Add();
    technique.set_name(name);
    technique.set_group(GroupInCatalogue(kind, name));
    for (const auto& [parameter, value] : parameters)
      (*technique.mutable_parameters())[parameter] = value;
  }
}

Genes ReadTechniqueList(const TechniqueList& list) {
  Genes genes;
  for (const pb::Technique& technique : list) {
    Parameters& parameters = genes[technique.name()];
    for (const auto& parameter : technique.parameters())
      parameters[parameter.first] = parameter.second;
  }
  return genes;
}

}  // namespace

pb::RegionStrategy ToProto(const RegionGenes& genes) {
  pb::RegionStrategy entry;
  entry.set_kind(genes.kind);
  FillTechniqueList(genes.kind, genes.genes, *entry.mutable_techniques());
  entry.set_source(genes.source);
  entry.set_source_key(genes.source_key);
  return entry;
}

RegionGenes FromProto(const pb::RegionStrategy& entry) {
  return {entry.kind(), ReadTechniqueList(entry.techniques()), entry.source(), entry.source_key()};
}

pb::Strategy ToProto(const ProgramGenes& genes) {
  pb::Strategy strategy;
  FillTechniqueList("partition", genes.partition, *strategy.mutable_partition());
  for (const RegionGenes& region : genes.regions) *strategy.add_regions() = ToProto(region);
  for (const std::string& text : genes.free_text) strategy.add_free_text(text);
  return strategy;
}

ProgramGenes FromProto(const pb::Strategy& strategy) {
  ProgramGenes genes{.partition = ReadTechniqueList(strategy.partition())};
  for (const pb::RegionStrategy& entry : strategy.regions())
    genes.regions.push_back(FromProto(entry));
  genes.free_text.assign(strategy.free_text().begin(), strategy.free_text().end());
  return genes;
}

std::string StrategyToJson(const ProgramGenes& genes) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  std::string json;
  const auto status = google::protobuf::util::MessageToJsonString(ToProto(genes), &json, options);
  if (!status.ok())
    throw InputError("the strategy cannot be written as JSON: " + status.ToString());
  // Protocol Buffers write a map in no fixed order, and this sorts it.
  return nlohmann::json::parse(json).dump();
}

ProgramGenes StrategyFromJson(std::string_view json) {
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = true;
  pb::Strategy strategy;
  const auto status =
      google::protobuf::util::JsonStringToMessage(std::string(json), &strategy, options);
  if (!status.ok()) throw InputError("this is not a strategy in JSON: " + status.ToString());
  return FromProto(strategy);
}

}  // namespace sce
