#include "strategy/codegen/executable.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace sce {
namespace {

constexpr int kExecutableFormat = 1;
// In the order of the enumerators.
constexpr std::array<std::string_view, 4> kRoleNames = {"input", "output", "scratch", "zeroed"};

nlohmann::json StepToJson(const Step& step) {
  if (const auto* fallback = std::get_if<FallbackRegion>(&step)) {
    return {{"kind", "fallback"},
            {"op", fallback->op},
            {"call", fallback->call_json},
            {"reads", fallback->reads},
            {"writes", fallback->writes}};
  }
  const auto& launch = std::get<Launch>(step);
  return {{"kind", "launch"},
          {"binary", launch.binary.string()},
          {"entry", launch.entry},
          {"buffers", launch.buffers},
          {"blocks", launch.blocks},
          {"threads", launch.threads},
          {"cluster_blocks", launch.cluster_blocks},
          {"shared_bytes", launch.shared_bytes},
          {"overlaps", launch.overlaps},
          {"registers", launch.resources.registers},
          {"spill_bytes", launch.resources.spill_bytes},
          {"stack_bytes", launch.resources.stack_bytes}};
}

std::vector<int> BufferListFromJson(const nlohmann::json& list, size_t buffers) {
  auto ids = list.get<std::vector<int>>();
  for (const int id : ids) {
    if (id < 0 || static_cast<size_t>(id) >= buffers)
      throw InputError("a step uses buffer " + std::to_string(id) + ", which is not declared");
  }
  return ids;
}

Step StepFromJson(const nlohmann::json& step, size_t buffers) {
  if (step.at("kind") == "fallback") {
    return FallbackRegion{step.at("op"), step.at("call"),
                          BufferListFromJson(step.at("reads"), buffers),
                          BufferListFromJson(step.at("writes"), buffers)};
  }
  return Launch{.binary = step.at("binary").get<std::string>(),
                .entry = step.at("entry"),
                .buffers = BufferListFromJson(step.at("buffers"), buffers),
                .blocks = step.at("blocks"),
                .threads = step.at("threads"),
                .cluster_blocks = step.at("cluster_blocks"),
                .shared_bytes = step.at("shared_bytes"),
                .resources = {step.at("registers"), step.at("spill_bytes"), step.at("stack_bytes")},
                .overlaps = step.value("overlaps", false)};
}

Buffer BufferFromJson(const nlohmann::json& buffer) {
  const auto* role =
      std::find(kRoleNames.begin(), kRoleNames.end(), buffer.at("role").get<std::string>());
  const std::optional<DType> type = ParseDType(buffer.at("type").get<std::string>());
  if (role == kRoleNames.end() || !type)
    throw InputError("unknown role or type in buffer " + buffer.dump());
  return {buffer.at("name"), static_cast<BufferRole>(role - kRoleNames.begin()), *type,
          buffer.at("elements")};
}

}  // namespace

std::string ToJson(const Executable& executable) {
  nlohmann::json document = {{"format", kExecutableFormat},
                             {"buffers", nlohmann::json::array()},
                             {"steps", nlohmann::json::array()}};
  for (const Buffer& buffer : executable.buffers) {
    document["buffers"].push_back({{"name", buffer.name},
                                   {"role", kRoleNames.at(static_cast<size_t>(buffer.role))},
                                   {"type", NameOf(buffer.type)},
                                   {"elements", buffer.elements}});
  }
  for (const Step& step : executable.steps) document["steps"].push_back(StepToJson(step));
  return document.dump();
}

Executable ExecutableFromJson(const std::string& json) {
  try {
    const nlohmann::json document = nlohmann::json::parse(json);
    if (document.at("format") > kExecutableFormat)
      throw InputError("a newer sce wrote this executable; upgrade to read it");
    Executable executable;
    for (const auto& buffer : document.at("buffers"))
      executable.buffers.push_back(BufferFromJson(buffer));
    for (const auto& step : document.at("steps"))
      executable.steps.push_back(StepFromJson(step, executable.buffers.size()));
    return executable;
  } catch (const nlohmann::json::exception& error) {
    throw InputError(std::string("malformed executable: ") + error.what());
  }
}

}  // namespace sce
