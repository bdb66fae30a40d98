#include "base/paths.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <pwd.h>
#include <unistd.h>

#include <cstdlib>
#include <optional>
#include <system_error>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace sce {
namespace {

namespace fs = std::filesystem;

// Deep enough for lib/<architecture>/libsce.so and for build/bin/sce.
constexpr int kMaxLevelsUp = 3;

fs::path PathFromEnvironment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? fs::path() : fs::path(value);
}

bool Exists(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error);
}

fs::path XdgDir(const char* variable, const char* below_home) {
  // The XDG specification says to ignore a relative path.
  if (const fs::path given = PathFromEnvironment(variable); given.is_absolute()) {
    return given / "sce";
  }
  fs::path home = PathFromEnvironment("HOME");
  if (home.empty()) {
    passwd entry{};
    passwd* found = nullptr;
    std::string buffer(1 << 14, '\0');
    ::getpwuid_r(::getuid(), &entry, buffer.data(), buffer.size(), &found);
    if (found == nullptr) {
      throw EnvironmentError(fmt::format("this user has no home folder; set {}", variable));
    }
    home = found->pw_dir;
  }
  return home / below_home / "sce";
}

std::optional<fs::path> RootAbove(fs::path file) {
  for (int level = 0; level < kMaxLevelsUp && file.has_parent_path(); ++level) {
    file = file.parent_path();
    for (const fs::path& root : {file / "share/sce", file}) {
      if (Exists(root / "strategy/device")) return fs::canonical(root);
    }
  }
  return std::nullopt;
}

fs::path FindResourceRoot() {
  if (auto root = RootAbove(ExecutablePath())) return *root;
  Dl_info library{};
  if (::dladdr(reinterpret_cast<void*>(&FindResourceRoot), &library) != 0) {
    std::error_code error;
    if (auto root = RootAbove(fs::canonical(library.dli_fname, error))) return *root;
  }
  if (auto root = RootAbove(fs::path(SCE_INSTALL_PREFIX) / "bin")) return *root;
  throw EnvironmentError(
      fmt::format("cannot find share/sce beside the folder of {}; keep bin and share together, or "
                  "install sce again",
                  ExecutablePath().string()));
}

}  // namespace

std::string_view Version() { return SCE_VERSION; }

fs::path ExecutablePath() { return fs::read_symlink("/proc/self/exe"); }

fs::path ResourceRoot() {
  static const fs::path root = FindResourceRoot();
  return root;
}

fs::path ResourcePath(std::string_view relative) {
  fs::path path = ResourceRoot() / relative;
  if (!Exists(path)) {
    throw EnvironmentError(fmt::format("{} is missing; install sce again", path.string()));
  }
  return path;
}

std::string FillInResource(std::string_view relative,
                           const std::map<std::string, std::string>& fields) {
  return FillIn(ReadText(ResourcePath(relative)),
                [&](const std::string& field) { return fields.at(field); });
}

fs::path CacheDir() { return XdgDir("XDG_CACHE_HOME", ".cache"); }
fs::path DataDir() { return XdgDir("XDG_DATA_HOME", ".local/share"); }
fs::path JudgeCacheDir() { return CacheDir() / "torch"; }
fs::path PrivatePythonEnvironment() { return DataDir() / "venv"; }

fs::path PythonExecutable() {
  if (fs::path given = PathFromEnvironment("SCE_PYTHON"); !given.empty()) return given;
  // Set-up writes this mark last, so an interrupted installation is never used.
  const fs::path own = PrivatePythonEnvironment();
  if (Exists(own / "complete")) return own / "bin/python";
  return "python3";
}

}  // namespace sce
