#include "judge/reference_file.h"

#include <nlohmann/json.hpp>

#include "base/files.h"
#include "kernelbench/python_helper.h"

namespace sce {

std::filesystem::path AsProblemFile(const std::filesystem::path& file,
                                    const std::filesystem::path& candidate,
                                    const std::map<std::string, std::string>& values,
                                    const std::filesystem::path& folder) {
  const std::string text = "\n" + ReadText(file);
  const auto has = [&](const char* start) { return text.find(start) != std::string::npos; };
  if (!has("\ndef reference") || has("\nclass Model")) return file;

  std::filesystem::path out = folder / file.filename();
  const nlohmann::json request = {
      {"reference", file.string()}, {"candidate", candidate.string()}, {"values", values}};
  constexpr double kTimeoutS = 300;
  WriteFileAtomically(
      out, AskPython("sce_judge.foreign.reference", request, kTimeoutS).get<std::string>());
  return out;
}

}  // namespace sce
