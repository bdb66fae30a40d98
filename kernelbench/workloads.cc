#include "kernelbench/workloads.h"

#include <fmt/core.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "kernelbench/python_helper.h"
#include "strategy/ir/partition.h"
#include "strategy/ir/work.h"

namespace sce {
namespace workloads {
namespace {

using nlohmann::json;

constexpr int64_t kMostTaskBytes = 1 << 20;
constexpr int64_t kMostProblemBytes = 4 << 20;

json ValueOf(const YAML::Node& node) {
  if (!node.IsScalar()) {
    json items = json::array();
    for (const YAML::Node& item : node) items.push_back(ValueOf(item));
    return items;
  }
  const bool quoted = node.Tag() == "!";
  const json value = json::parse(ToLower(node.Scalar()), nullptr, /*allow_exceptions=*/false);
  return quoted || value.is_discarded() ? json(node.Scalar()) : value;
}

// What sce_torch.benchmarks needs of a task: Python has no reader of YAML.
json TaskOf(const std::filesystem::path& file) {
  try {
    const YAML::Node root = YAML::Load(ReadText(file, kMostTaskBytes));
    json task = {{"sources", json::object()}, {"cases", json::array()}};
    for (const YAML::Node& entry : root["files"]) {
      task["sources"][entry["name"].as<std::string>()] = entry["source"].as<std::string>();
    }
    for (const char* list : {"benchmarks", "tests"}) {
      for (const YAML::Node& entry : root[list]) {
        json& arguments = task["cases"].emplace_back(json::object());
        for (const auto& pair : entry) arguments[pair.first.Scalar()] = ValueOf(pair.second);
      }
    }
    return task;
  } catch (const YAML::Exception& error) {
    throw InputError(fmt::format("{}:{}: is no task of GPU MODE: {}", file.string(),
                                 error.mark.line + 1, error.msg));
  }
}

}  // namespace
}  // namespace workloads

bool HasWorkloads(const std::filesystem::path& file) {
  const std::string ending = ToLower(file.extension().string());
  if (ending == ".py") {
    try {
      return ("\n" + ReadText(file, workloads::kMostProblemBytes)).find("\nsize_ranges") !=
             std::string::npos;
    } catch (const InputError&) {
      return false;  // Loading it says why.
    }
  }
  return ending == ".json" || ending == ".yml" || ending == ".yaml";
}

std::map<int, Problem> ListPasses(const std::filesystem::path& file) {
  std::map<int, Problem> problems;
  for (const bool recomputes : {false, true}) {
    for (const char* pass : {"forward", "backward"}) {
      const int id = static_cast<int>(problems.size()) + 1;
      const nlohmann::json spec = {
          {"file", std::filesystem::absolute(file).lexically_normal().string()},
          {"pass", pass},
          {"recomputes", recomputes}};
      problems[id] = {
          .id = id,
          .name = fmt::format("{}_{}{}", file.stem().string(), pass, recomputes ? "_lean" : ""),
          .spec = spec.dump()};
    }
  }
  return problems;
}

bool MayRecomputingPay(std::span<const Problem> passes) {
  if (std::ranges::any_of(passes, [](const Problem& pass) { return pass.graph == nullptr; }) ||
      passes[0].graph_digest == passes[2].graph_digest)
    return false;
  std::array<int64_t, 2> bytes = {};
  for (size_t i = 0; i < passes.size(); ++i) {
    const Program program = Partition(*passes[i].graph, {});
    for (size_t region = 0; region < program.regions.size(); ++region)
      bytes.at(i / 2) += CountWork(program, region).value_or(Work()).LeastBytes();
  }
  return bytes[1] <= bytes[0];
}

std::map<int, Problem> ListWorkloads(const std::filesystem::path& file, int last_wanted) {
  nlohmann::json request = {{"file", std::filesystem::absolute(file).lexically_normal().string()},
                            {"last_wanted", last_wanted}};
  if (ToLower(file.extension().string()).ends_with("ml")) request["task"] = workloads::TaskOf(file);
  const nlohmann::json listed = AskPython("sce_torch.benchmarks", request);
  if (listed.contains("why_no_bands")) {
    LogInfo("Each workload is a problem of its own, as no kernels take them all: {}",
            Printable(listed.at("why_no_bands").get<std::string>()));
  }
  std::map<int, Problem> problems;
  int id = 0;
  for (const char* list : {"workloads", "bands"}) {
    if (last_wanted == 0 && !listed.at(list).empty()) problems.clear();
    for (const nlohmann::json& spec : listed.at(list)) {
      ++id;
      problems[id] = {.id = id, .name = listed.at("name"), .spec = spec.dump()};
    }
  }
  return problems;
}

}  // namespace sce
