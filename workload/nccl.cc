#include "workload/nccl.h"

#include <fmt/format.h>

#include <cstdlib>

#include "base/files.h"

namespace sce::workload {

std::string Nccl::VersionText() const { return fmt::format("{}", fmt::join(version, ".")); }

std::optional<Nccl> NcclIn(const std::filesystem::path& home) {
  std::error_code unreadable;
  Nccl nccl{.include = home / "include"};
  if (home.empty() || !exists(nccl.include / "nccl.h", unreadable)) return std::nullopt;
  const std::string header = ReadFile(nccl.include / "nccl.h");
  size_t part = 0;
  for (const std::string_view name :
       {"define NCCL_MAJOR", "define NCCL_MINOR", "define NCCL_PATCH"}) {
    const size_t at = header.find(name);
    nccl.version[part++] = at == std::string::npos ? 0 : std::atoi(&header[at + name.size()]);
  }
  // NVIDIA's wheel has only the name with a number.
  for (const char* name : {"libnccl.so", "libnccl.so.2", "libnccl_static.a"}) {
    for (const char* folder : {"lib", "lib64", "lib/x86_64-linux-gnu"}) {
      nccl.library = home / folder / name;
      if (exists(nccl.library, unreadable)) return nccl;
    }
  }
  return std::nullopt;
}

}  // namespace sce::workload
