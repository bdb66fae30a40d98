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
std::string RuntimeText(bool trains) {
  std::vector<const char*> modules = {"calls",    "formulas", "fallback", "gpu",
                                      "launcher", "nvrtc",    "buffers",  "steps",
                                      "program",  "kernels",  "bands"};
  if (trains) modules.insert(modules.end(), {"dropout", "training"});
  std::string text;
  for (const char* module : modules) {
    const std::string source =
        ReadText(ResourcePath(fmt::format("runtime/python/sce_runtime/{}.py", module)));
    for (const std::string_view line : Split(source, '\n')) {
      if (!line.starts_with("from sce_runtime")) text.append(line).append("\n");
    }
  }
  return text;
}

std::string KernelsText(const Shipment& shipment) {
  const auto& [text, executable, target, symbols] = shipment.program;
  return FillInResource(
      "export/templates/kernels.py.in",
      {{"source", PythonText(DeviceHeaders().Inline(text, {}))},
       {"sm", std::to_string(target.sm)},
       {"architecture", target.Architecture()},
       {"program", PythonText(ToJson(ToProto(executable, *shipment.problem.graph)))}});
}

// `fields` are those that sce_torch.call_form gives.
std::string ModuleText(const Bands& bands, std::map<std::string, std::string> fields,
                       bool as_operator) {
  const Shipment& first = bands[0];
  const bool is_sized = first.program.symbols > 0;
  const bool trains = fields.contains("plan");
  nlohmann::json fallbacks = nlohmann::json::array();
  std::string comment, kernels;
  for (const Shipment& band : bands) {
    for (const Step& step : band.program.executable.steps) {
      if (const auto* fallback = std::get_if<FallbackRegion>(&step)) {
        fallbacks.push_back(fallback->op.substr(0, fallback->op.rfind('.')));
      }
    }
    comment += AsComment(band.comment, "#");
    kernels += (is_sized || trains ? ", " : "") + KernelsText(band);
  }
  const std::string folder = "export/templates/";
  fields.insert({{"comment", comment},
                 {"problem", first.problem.source},
                 {"runtime", RuntimeText(trains)},
                 {"fallbacks", fallbacks.dump()},
                 {"name", first.name}});
  std::string operator_file = "operator.py.in", operate = "torch.ops.sce." + first.name,
              run = "_SCE_KERNELS.program.run";
  if (trains) {
    kernels = fmt::format("SceTraining({}{})", fields.at("plan"), kernels);
    operator_file = "training_operator.py.in";
    operate = "_sce_operation(self)";
    run = "_SCE_KERNELS.runner(_sce_again, self)";
  } else if (is_sized) {
    kernels = fmt::format("SceBands({}{})", first.program.symbols, kernels);
    operator_file = "sized_operator.py.in";
    operate = "_sce_operate";
    run = "_SCE_KERNELS.run";
  }
  const std::string functions = (trains ? FillInResource(folder + "again.py.in", fields) : "") +
                                (as_operator ? FillInResource(folder + operator_file, fields) : "");
  fields.insert(
      {{"kernels", kernels}, {"operator", functions}, {"run", as_operator ? operate : run}});
  return FillInResource(folder + "model.py.in", fields);
}

}  // namespace

std::vector<PythonFile> AsPython(const std::vector<Bands>& shipments, bool as_operator,
                                 PythonHelper call_form) {
  nlohmann::json specs = nlohmann::json::array();
  for (const Bands& bands : shipments) specs.push_back(bands.back().problem.spec);
  const nlohmann::json forms =
      call_form.Ask({{"specs", specs}, {"launcher", FindHelper("sce-launcher.so").string()}});
  std::vector<PythonFile> files(shipments.size());
  for (size_t i = 0; i < shipments.size(); ++i) {
    files[i].refusal = Printable(forms.at(i).value("error", ""));
    if (files[i].refusal.empty()) files[i].text = ModuleText(shipments[i], forms[i], as_operator);
  }
  return files;
}

}  // namespace sce
