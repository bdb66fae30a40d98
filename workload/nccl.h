// An installation of NCCL.
#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>

namespace sce::workload {

struct Nccl {
  std::filesystem::path include;
  std::filesystem::path library;  // The shared one, if there is one.
  std::array<int, 3> version{};   // As nccl.h states it.

  bool HasDeviceApi() const { return version >= std::array{2, 28, 9}; }
  std::string VersionText() const;
};

// Nothing unless `home` has both a header and a library.
std::optional<Nccl> NcclIn(const std::filesystem::path& home);

}  // namespace sce::workload
