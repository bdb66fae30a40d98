// What a GPU offers a kernel.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace sce {

struct Target {
  std::string name;
  int sm;  // Compute capability, such as 90.
  int multiprocessors;
  int max_threads_per_sm;
  int64_t shared_bytes_per_block;
  int64_t shared_bytes_per_sm;
  int64_t l2_bytes;
  bool allows_wgmma = true;  // Without it, Hopper gets the kernels of the other chips.

  bool HasAsyncCopy() const { return sm >= 80; }
  bool HasBulkCopy() const { return sm >= 90; }
  // With multicast in hardware. The consumer chips from sm_120 on have it only in software.
  bool HasClusters() const { return sm == 90 || sm == 100 || sm == 103; }
  bool HasWgmma() const { return sm == 90 && allows_wgmma; }
  // As compilers take it, such as "sm_90a". Multicast is fast only on such a target.
  std::string Architecture() const {
    return "sm_" + std::to_string(sm) + (HasClusters() ? "a" : "");
  }
};

// Takes a card ("h100") or an architecture ("sm_90"), in any letter case. Throws InputError,
// naming the nearest valid name.
Target FindTarget(std::string_view name);
std::vector<std::string> TargetNames();

}  // namespace sce
