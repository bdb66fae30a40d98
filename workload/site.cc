#include "workload/site.h"

#include <cstdlib>

#include "base/error.h"
#include "base/log.h"
#include "base/paths.h"
#include "workload/detection.h"

namespace sce::workload {
namespace {

std::filesystem::path Home() {
  const char* home = std::getenv("HOME");
  return home != nullptr ? home : "/";
}

}  // namespace

std::vector<Setting> SettingsOf(Site& site) {
  return {
      {"format", &site.format, "", 1, 1},
      {"cuda_home", &site.cuda_home, "Holds bin/nvcc."},
      {"nccl_home", &site.nccl_home, "Holds include/nccl.h."},
      {"mpirun", &site.mpirun},
      {"mpirun_flags", &site.mpirun_flags},
      {"mpi_include", &site.mpi_include},
      {"mpi_include_openmpi", &site.mpi_include_openmpi},
      {"mpi_lib", &site.mpi_lib},
      {"gpu_arch", &site.gpu_arch},
      {"gpu_count", &site.gpu_count},
      {"gpus_per_node", &site.gpus_per_node},
      {"default_np", &site.default_np, "Ranks of a new workload."},
      {"cuda_visible_devices", &site.cuda_visible_devices, "Unless the variable is set."},
      {"multi_node", &site.multi_node, "The keys below count only if this is true."},
      {"num_nodes", &site.num_nodes},
      {"node_hostnames", &site.node_hostnames, "Used if there is no hostfile."},
      {"hostfile", &site.hostfile},
      {"network.nccl_socket_ifname", &site.nccl_socket_ifname},
      {"network.nccl_ib_hca", &site.nccl_ib_hca},
      {"network.nccl_ib_gid_index", &site.nccl_ib_gid_index},
      {"network.btl_tcp_if_include", &site.btl_tcp_if_include},
      {"network.oob_tcp_if_include", &site.oob_tcp_if_include},
  };
}

std::filesystem::path DefaultSiteFile() { return DataDir() / "site.yaml"; }
std::filesystem::path CucoSiteFile() { return Home() / ".cuco" / "site.yaml"; }

void ApplySiteFile(const std::filesystem::path& file, Site& site) {
  const std::vector<Setting> table = SettingsOf(site);
  int known = 0;
  for (const Assignment& assignment : ReadAssignments(file)) {
    const bool absent =
        assignment.values == std::vector<std::string>{""} ||
        (assignment.name.starts_with("gpu") && assignment.values == std::vector<std::string>{"0"});
    if (absent || Assign(table, assignment)) {
      ++known;
    } else {
      LogWarning("{}", UnknownSettingMessage(table, assignment));
    }
  }
  if (known == 0) {
    throw InputError(file.string() +
                     ": has no key of a site; `sce workload setup` writes such a file");
  }
  for (std::string* path : {&site.cuda_home, &site.nccl_home, &site.mpi_include,
                            &site.mpi_include_openmpi, &site.mpi_lib, &site.hostfile}) {
    if (path->empty()) continue;
    *path =
        path->starts_with("~/") ? Home() / path->substr(2) : absolute(file).parent_path() / *path;
  }
}

Site FreshSite() {
  Site site = DetectSite();
  if (exists(CucoSiteFile())) ApplySiteFile(CucoSiteFile(), site);
  return site;
}

Site LoadSite(const std::filesystem::path& file) {
  if (file.empty() && !exists(DefaultSiteFile())) return FreshSite();
  Site site;
  ApplySiteFile(file.empty() ? DefaultSiteFile() : file, site);
  return site;
}

}  // namespace sce::workload
