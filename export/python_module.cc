#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/paths.h"
#include "base/text.h"
#include "export/export.h"
#include "kernelbench/python_helper.h"
#include "strategy/codegen/device_headers.h"

namespace sce {
namespace {

std::string PythonText(const std::string& text) {
  return "\"\"\"\n" + ReplaceAll(ReplaceAll(text, "\\", "\\\\"), "\"\"\"", R"(\"\"\")") +
         "\n\"\"\"";
}

nlohmann::json PlanForPython(const Graph& graph, const ProgramSource& program) {
  nlohmann::json plan = nlohmann::json::parse(ToJson(program.executable));
  for (nlohmann::json& step : plan["steps"]) {
    for (const char* unused : {"binary", "registers", "spill_bytes", "stack_bytes"})
      step.erase(unused);
  }
  plan["sm"] = program.target.sm;
  plan["flags"] = {"--gpu-architecture=" + program.target.Architecture(), "--std=c++20",
                   "--device-as-default-execution-space"};
  plan["inputs"] = nlohmann::json::array();
  for (const GraphInput& input : graph.inputs) {
    const TensorType& tensor = graph.tensors[input.tensor];
    plan["inputs"].push_back({{"name", input.name},
                              {"dtype", NameOf(tensor.type)},
                              {"shape", tensor.shape},
                              {"strides", tensor.strides},
                              {"offset", tensor.offset},
                              {"elements", tensor.StorageElements()}});
  }
  plan["updated"] = nlohmann::json::array();
  for (const GraphOutput& output : graph.outputs) {
    if (output.updates >= 0) plan["updated"].push_back(output.updates);
    const TensorType& tensor = graph.tensors[output.tensor];
    plan["outputs"].push_back({{"dtype", NameOf(tensor.type)}, {"shape", tensor.shape}});
  }
  return plan;
}

// `fields` are those that sce_torch.call_form gives.
std::string ModuleText(const Shipment& shipment, std::map<std::string, std::string> fields,
                       bool as_operator) {
  const Graph& graph = *shipment.problem.graph;
  nlohmann::json fallbacks = nlohmann::json::array();
  for (const Step& step : shipment.program.executable.steps) {
    if (const auto* fallback = std::get_if<FallbackRegion>(&step)) {
      fallbacks.push_back(fallback->op.substr(0, fallback->op.rfind('.')));
    }
  }
  const std::string folder = "export/templates/";
  fields.insert(
      {{"comment", AsComment(shipment.comment, "#")},
       {"problem", shipment.problem.source},
       {"runtime", FillInResource(folder + "runtime.py", {})},
       {"fallbacks", fallbacks.dump()},
       {"source", PythonText(DeviceHeaders().Inline(shipment.program.text, {}))},
       {"plan", PythonText(PlanForPython(graph, shipment.program).dump())},
       {"operator",
        as_operator ? FillInResource(folder + "operator.py.in", {{"name", shipment.name}}) : ""},
       {"run", as_operator ? "torch.ops.sce." + shipment.name : "_SCE_KERNELS.run"}});
  return FillInResource(folder + "model.py.in", fields);
}

}  // namespace

std::vector<PythonFile> AsPython(const std::vector<Shipment>& shipments, bool as_operator) {
  nlohmann::json specs = nlohmann::json::array();
  for (const Shipment& shipment : shipments) specs.push_back(shipment.problem.spec);
  const nlohmann::json forms = AskPython("sce_torch.call_form", specs);
  std::vector<PythonFile> files(shipments.size());
  for (size_t i = 0; i < shipments.size(); ++i) {
    files[i].refusal = Printable(forms.at(i).value("error", ""));
    if (files[i].refusal.empty()) files[i].text = ModuleText(shipments[i], forms[i], as_operator);
  }
  return files;
}

}  // namespace sce
