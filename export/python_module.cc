#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/paths.h"
#include "base/text.h"
#include "export/export.h"
#include "kernelbench/python_helper.h"
#include "runtime/program.h"
#include "strategy/codegen/device_headers.h"

namespace sce {
namespace {

std::string PythonText(const std::string& text) {
  return "\"\"\"\n" + ReplaceAll(ReplaceAll(text, "\\", "\\\\"), "\"\"\"", R"(\"\"\")") +
         "\n\"\"\"";
}

// The package sce_runtime as one text, each module after those that it imports.
std::string RuntimeText() {
  std::string text;
  for (const char* module : {"calls", "fallback", "gpu", "launcher", "nvrtc", "buffers", "steps",
                             "program", "kernels"}) {
    const std::string source =
        ReadText(ResourcePath(fmt::format("runtime/python/sce_runtime/{}.py", module)));
    for (const std::string_view line : Split(source, '\n')) {
      if (!line.starts_with("from sce_runtime")) text.append(line).append("\n");
    }
  }
  return text;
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
       {"runtime", RuntimeText()},
       {"fallbacks", fallbacks.dump()},
       {"source", PythonText(DeviceHeaders().Inline(shipment.program.text, {}))},
       {"sm", std::to_string(shipment.program.target.sm)},
       {"architecture", shipment.program.target.Architecture()},
       {"program", PythonText(ToJson(ToProto(shipment.program.executable, graph)))},
       {"operator",
        as_operator ? FillInResource(folder + "operator.py.in", {{"name", shipment.name}}) : ""},
       {"run", as_operator ? "torch.ops.sce." + shipment.name : "_SCE_KERNELS.program.run"}});
  return FillInResource(folder + "model.py.in", fields);
}

}  // namespace

std::vector<PythonFile> AsPython(const std::vector<Shipment>& shipments, bool as_operator) {
  nlohmann::json specs = nlohmann::json::array();
  for (const Shipment& shipment : shipments) specs.push_back(shipment.problem.spec);
  const nlohmann::json forms =
      AskPython("sce_torch.call_form",
                {{"specs", specs}, {"launcher", FindHelper("sce-launcher.so").string()}});
  std::vector<PythonFile> files(shipments.size());
  for (size_t i = 0; i < shipments.size(); ++i) {
    files[i].refusal = Printable(forms.at(i).value("error", ""));
    if (files[i].refusal.empty()) files[i].text = ModuleText(shipments[i], forms[i], as_operator);
  }
  return files;
}

}  // namespace sce
