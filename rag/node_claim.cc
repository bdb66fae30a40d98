#include "rag/node_claim.h"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <fstream>

#include "base/files.h"
#include "base/text.h"

namespace sce {
namespace {

constexpr const char* kClaimFile = "history.node";
constexpr std::chrono::seconds kClaimRenewal{10};
constexpr std::chrono::seconds kClaimLifetime{60};

// Containers on one node have names of their own, but share this, and their locks.
std::string BootId() {
  std::string id;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
  return id.empty() ? HostName() : id;
}

}  // namespace

std::string HostName() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

void RefuseClaimOfAnotherNode(const std::filesystem::path& folder) {
  std::string boot_id;
  std::string host;
  std::ifstream(folder / kClaimFile) >> boot_id >> host;
  std::error_code gone;
  const auto renewed = std::filesystem::last_write_time(folder / kClaimFile, gone);
  if (gone || boot_id.empty() || boot_id == BootId()) return;
  if (std::filesystem::file_time_type::clock::now() - renewed > kClaimLifetime) return;
  throw EnvironmentError(
      fmt::format("{}: this history is open on {}, and only one node may use it at a time; run "
                  "there, wait until a minute after that has ended, or give another --history",
                  folder.string(), Printable(host)));
}

NodeClaim::NodeClaim(const std::filesystem::path& folder) : file_(folder / kClaimFile) {
  const auto renew = [this, text = fmt::format("{} {}\n", BootId(), HostName())] {
    WriteFileAtomically(file_, text);
  };
  renew();
  renewal_.emplace(kClaimRenewal, renew);
}

NodeClaim::~NodeClaim() {
  renewal_.reset();
  std::error_code ignored;
  std::filesystem::remove(file_, ignored);
}

}  // namespace sce
