// Problems that are given as `def reference(*, A, B, C, N, **kwargs)`, beside a solve().
#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace sce {

// `file` itself if it is in KernelBench's format, and else such a file that it writes to `folder`.
// The signature comes from the reference's docstring, or else from `candidate`. `values` gives
// scalars, and pointers' lengths. Throws InputError.
std::filesystem::path AsProblemFile(const std::filesystem::path& file,
                                    const std::filesystem::path& candidate,
                                    const std::map<std::string, std::string>& values,
                                    const std::filesystem::path& folder);

}  // namespace sce
