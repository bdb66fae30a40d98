#include "optimize/subject.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "kernelbench/python_helper.h"

namespace sce {

bool Subject::IsCuda() const { return ToLower(kernel.file.extension().string()) == ".cu"; }

std::string Subject::ProblemAt(std::span<const double> values) const {
  std::string text = resizable;
  for (size_t i = 0; i < scalars.size(); ++i) {
    text = ReplaceAll(
        text, fmt::format("SCE_SCALAR_{}_", i),
        scalars[i].whole ? fmt::format("{:.0f}", values[i]) : fmt::format("{:#}", values[i]));
  }
  return text;
}

std::string ReadKernelFile(const std::filesystem::path& file) {
  constexpr int64_t kMostKernelBytes = 4 << 20;
  std::string text = ReadText(file, kMostKernelBytes);
  const std::string kind = ToLower(file.extension().string());
  if (kind != ".py" && kind != ".cu") {
    throw InputError(fmt::format("{}: a kernel is a .py or a .cu file; rename it", file.string()));
  }
  if (Trim(text).empty())
    throw InputError(fmt::format("{}: is empty; give a kernel", file.string()));
  return text;
}

Subject ReadSubject(const CandidateFile& kernel, const std::filesystem::path& reference) {
  const nlohmann::json read =
      AskPython("sce_judge.foreign.subject", {{"reference", reference.string()},
                                              {"kernel", kernel.file.string()},
                                              {"values", kernel.values}});
  Subject subject{kernel, kernel.file.empty() ? "" : ReadKernelFile(kernel.file),
                  read.at("problem"), read.value("resizable", "")};
  subject.kernel.values = read.value("values", std::map<std::string, std::string>());
  if (subject.kernel_text.find("#include \"") != std::string::npos && kernel.includes.empty()) {
    subject.kernel.includes = {absolute(kernel.file).parent_path()};
  }
  for (const nlohmann::json& scalar : read.value("scalars", nlohmann::json::array())) {
    subject.scalars.push_back({scalar.at(0), scalar.at(1), scalar.at(1).is_number_integer()});
  }
  for (const nlohmann::json& each : read.value("parameters", nlohmann::json::array())) {
    subject.parameters.push_back({each.at("name"), each.at("type"), each.at("buffer"),
                                  each.at("old_value"), each.at("value"), each.at("scalar")});
  }
  return subject;
}

}  // namespace sce
