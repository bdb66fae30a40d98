// What a machine or cluster offers to workloads. Its keys are those of CUCo's site.yaml, and two
// more. Empty text stands for what is absent.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "workload/setting_table.h"

namespace sce::workload {

struct Site {
  int format = 1;
  std::string cuda_home;
  std::string nccl_home;
  std::string mpirun = "mpirun";
  std::vector<std::string> mpirun_flags;
  std::string mpi_include;
  std::string mpi_include_openmpi;
  std::string mpi_lib;
  std::string gpu_arch;
  int gpu_count = 0;
  int gpus_per_node = 0;
  int default_np = 1;
  std::string cuda_visible_devices;
  bool multi_node = false;
  int num_nodes = 1;
  std::vector<std::string> node_hostnames;
  std::string hostfile;

  std::string nccl_socket_ifname;
  std::string nccl_ib_hca;
  std::string nccl_ib_gid_index;
  std::string btl_tcp_if_include;
  std::string oob_tcp_if_include;
};

// It points into `site`.
std::vector<Setting> SettingsOf(Site& site);

std::filesystem::path DefaultSiteFile();
std::filesystem::path CucoSiteFile();

// Sets what the file gives, but not what it calls absent, and warns of keys that it does not know.
// Throws InputError.
void ApplySiteFile(const std::filesystem::path& file, Site& site);

// The site of `file`. If that is empty: of DefaultSiteFile(), or else FreshSite(). Throws
// InputError.
Site LoadSite(const std::filesystem::path& file);
// What is detected, with CUCo's file on top if there is one.
Site FreshSite();

}  // namespace sce::workload
