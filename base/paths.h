// Where sce finds its own files and keeps the user's. Thread-safe.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

namespace sce {

std::string_view Version();  // Such as "0.1.0".

// The running program.
std::filesystem::path ExecutablePath();

// The folder that holds strategy/device, kernelbench/python, configs and the other run-time files,
// laid out as in the checkout: share/sce or the checkout itself, found by walking up from the
// executable, then from the shared library that holds this code, then from the install prefix.
// Throws EnvironmentError if there is none.
std::filesystem::path ResourceRoot();
// A file or folder below it, such as "configs/default.yaml". Throws EnvironmentError if missing.
std::filesystem::path ResourcePath(std::string_view relative);
// The text of such a file, with each {{field}} filled in.
std::string FillInResource(std::string_view relative,
                           const std::map<std::string, std::string>& fields);

// $XDG_CACHE_HOME/sce and $XDG_DATA_HOME/sce, by default ~/.cache/sce and ~/.local/share/sce.
// Neither is created.
std::filesystem::path CacheDir();
std::filesystem::path DataDir();
// Where the judge of a command keeps its builds.
std::filesystem::path JudgeCacheDir();

// DataDir()/venv, the Python environment that set-up creates when the system's lacks PyTorch.
std::filesystem::path PrivatePythonEnvironment();
// $SCE_PYTHON, else the private environment's interpreter if there is one, else "python3".
std::filesystem::path PythonExecutable();

}  // namespace sce
