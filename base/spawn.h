// The step from one process to two. Use Subprocess, which owns the result.
#pragma once

#include <array>
#include <map>
#include <string>

#include "base/subprocess.h"

namespace sce {

// Starts the program with `streams` as its descriptors 0, 1 and 2 (-1 inherits; the others are
// above 2), and returns its process id. Thread-safe. Throws EnvironmentError.
int SpawnChild(const SubprocessOptions& options, std::array<int, 3> streams);

// This process's variables, but those whose names say that they hold a secret. With
// `scrub_environment`, it lets a user's own program see all of their environment and no key.
std::map<std::string, std::string> EnvironmentWithoutSecrets();

}  // namespace sce
