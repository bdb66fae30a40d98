#include "kernelbench/python_helper.h"

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/paths.h"
#include "base/text.h"

namespace sce {

std::filesystem::path FindHelper(const std::string& name) {
  const std::filesystem::path beside = ExecutablePath().parent_path() / name;
  if (std::filesystem::exists(beside)) return beside;
  const auto installed = ResourceRoot().parent_path().parent_path() / "libexec" / name;
  if (std::filesystem::exists(installed)) return installed;
  throw EnvironmentError(beside.string() + " is missing; build or install sce again");
}

SubprocessOptions PythonModule(const std::string& module) {
  std::string search_path = ResourcePath("runtime/python").string() + ":" +
                            ResourcePath("kernelbench/python").string() + ":" +
                            ResourcePath("judge/python").string();
  if (const char* inherited = std::getenv("PYTHONPATH"); inherited != nullptr && *inherited != 0) {
    search_path += std::string(":") + inherited;
  }
  // -P keeps files in the current folder from hiding Python's own modules.
  return {.argv = {PythonExecutable().string(), "-P", "-m", module},
          .environment = {{"PYTHONPATH", search_path}}};
}

nlohmann::json PythonHelper::Ask(const nlohmann::json& request, double timeout_s) {
  const Deadline deadline = DeadlineIn(timeout_s);
  child_.Write(request.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace), deadline);
  child_.CloseInput();
  const std::optional<ExitStatus> status = child_.Wait(deadline);
  if (status && status->ok()) return nlohmann::json::parse(child_.TakeOutput());
  const std::string_view log = Trim(child_.error_output());
  const std::string cause = Printable(log.substr(log.rfind('\n') + 1));
  if (status && status->code == static_cast<int>(ExitCode::kBadInput)) throw InputError(cause);
  throw EnvironmentError(module_ + " failed (" + cause + "); run `sce doctor`");
}

nlohmann::json AskPython(const std::string& module, const nlohmann::json& request,
                         double timeout_s) {
  return PythonHelper(module).Ask(request, timeout_s);
}

}  // namespace sce
