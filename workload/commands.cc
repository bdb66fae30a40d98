#include "workload/commands.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "base/json_file.h"
#include "base/paths.h"
#include "base/subprocess.h"
#include "workload/detection.h"
#include "workload/nccl.h"

namespace sce::workload {
namespace {

using Words = std::vector<std::string>;
using Variables = std::map<std::string, std::string>;

void Append(Words& words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
}

std::optional<Nccl> NcclUsedBy(const Workload& workload) {
  return workload.Mentions("nccl") ? NcclIn(workload.site.nccl_home) : std::nullopt;
}

// Puts `folders` in front of what the variable holds.
void Prepend(const char* name, Words folders, Variables& variables) {
  if (const char* inherited = std::getenv(name)) folders.emplace_back(inherited);
  std::erase(folders, "");
  if (!folders.empty()) variables[name] = fmt::format("{}", fmt::join(folders, ":"));
}

// What every rank must see.
Variables RankVariables(const Workload& workload, const std::optional<Nccl>& nccl) {
  const Site& site = workload.site;
  Variables variables;
  const auto unless_set = [&](const char* name, const std::string& value) {
    if (const char* inherited = std::getenv(name)) {
      variables[name] = inherited;
    } else if (!value.empty()) {
      variables[name] = value;
    }
  };
  unless_set("CUDA_VISIBLE_DEVICES", site.cuda_visible_devices);
  if (workload.uses_device_api) {  // NCCL has no windows without the first two.
    for (const char* name : {"NCCL_CUMEM_ENABLE", "NCCL_WIN_ENABLE", "NCCL_GIN_ENABLE"}) {
      unless_set(name, "1");
    }
  }
  if (site.multi_node) {
    unless_set("NCCL_SOCKET_IFNAME", site.nccl_socket_ifname);
    unless_set("NCCL_IB_HCA", site.nccl_ib_hca);
    unless_set("NCCL_IB_GID_INDEX", site.nccl_ib_gid_index);
  }
  Prepend("LD_LIBRARY_PATH", {nccl ? nccl->library.parent_path() : "", site.mpi_lib}, variables);
  for (const std::string& entry : workload.settings.environment) {
    variables[entry.substr(0, entry.find('='))] = entry.substr(entry.find('=') + 1);
  }
  return variables;
}

Words BuildCommand(const Workload& workload, const std::optional<Nccl>& nccl) {
  const Site& site = workload.site;
  const std::string extension = workload.extension();
  const bool is_cuda = extension == ".cu";
  Words words = {!is_cuda                 ? MpiTool(site, extension == ".c" ? "mpicc" : "mpicxx")
                 : site.cuda_home.empty() ? "nvcc"
                                          : site.cuda_home + "/bin/nvcc",
                 "-O3",
                 "main" + extension,
                 "-o",
                 "program",
                 "-DOMPI_SKIP_MPICXX",
                 "-lm"};
  if (is_cuda) {
    Append(words, {"-std=c++17", "-arch=" + (site.gpu_arch.empty() ? "sm_90" : site.gpu_arch)});
  }
  if (is_cuda && workload.Mentions("MPI_") && !site.mpi_include.empty()) {
    Append(words, {"-I" + site.mpi_include, "-lmpi"});
    if (!site.mpi_include_openmpi.empty()) words.push_back("-I" + site.mpi_include_openmpi);
    if (!site.mpi_lib.empty()) words.push_back("-L" + site.mpi_lib);
  }
  if (nccl) {
    Append(words, {"-I" + nccl->include.string(), "-L" + nccl->library.parent_path().string(),
                   "-l:" + nccl->library.filename().string()});
  }
  Append(words, workload.settings.build_flags);
  return words;
}

Words HostFlags(const Site& site) {
  if (!site.hostfile.empty()) return {"-hostfile", site.hostfile};
  Words hosts;
  for (const std::string& name : site.node_hostnames) {
    hosts.push_back(fmt::format("{}:{}", name, std::max(site.gpus_per_node, 1)));
  }
  // With neither, the launcher takes the nodes of its allocation.
  return hosts.empty() ? Words() : Words{"-host", fmt::format("{}", fmt::join(hosts, ","))};
}

Words OpenMpiFlags(const Site& site, const Variables& exported) {
  Words words;
  if (::geteuid() == 0) words.emplace_back("--allow-run-as-root");
  // A rank that is bound to one core would share it with NCCL's threads.
  if (std::ranges::count(site.mpirun_flags, "--bind-to") == 0) Append(words, {"--bind-to", "none"});
  if (!site.multi_node) {
    words.emplace_back("--oversubscribe");
    return words;
  }
  if (std::ranges::count(site.mpirun_flags, "--map-by") == 0) Append(words, {"--map-by", "node"});
  for (const auto& [name, value] : exported) Append(words, {"-x", name});
  for (const auto& [name, value] : Variables{{"btl_tcp_if_include", site.btl_tcp_if_include},
                                             {"oob_tcp_if_include", site.oob_tcp_if_include}}) {
    if (!value.empty()) Append(words, {"--mca", name, value});
  }
  return words;
}

}  // namespace

Commands CommandsFor(const Workload& workload) {
  const Site& site = workload.site;
  const std::optional<Nccl> nccl = NcclUsedBy(workload);
  Commands commands{BuildCommand(workload, nccl),
                    {site.mpirun, "-np", std::to_string(workload.settings.ranks)},
                    RankVariables(workload, nccl)};
  if (site.multi_node) Append(commands.launch, HostFlags(site));
  if (HasOpenMpi(site)) Append(commands.launch, OpenMpiFlags(site, commands.environment));
  Append(commands.launch, site.mpirun_flags);

  // Not as -I, because nvcc hands its arguments to a shell.
  Words folders = {workload.folder};
  for (const std::string& folder : workload.settings.include) {
    folders.push_back(workload.folder / folder);
  }
  Prepend("CPATH", folders, commands.environment);
  return commands;
}

std::string EvaluatorPlan(const Workload& workload, const Commands& commands) {
  const Settings& settings = workload.settings;
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  const RunJson plan = {
      {"format", 1},
      {"about", "sce writes this before each command, from workload.yaml and the site"},
      {"source", "main" + workload.extension()},
      {"build", commands.build},
      {"launch", commands.launch},
      {"arguments", settings.arguments},
      {"environment", commands.environment},
      {"lock", (CacheDir() / fmt::format("workload-{}.lock", host.data())).string()},
      {"runs", settings.runs},
      {"timeout_s", settings.run_timeout_s},
      {"time_pattern", settings.time_pattern},
      {"pass_pattern", settings.pass_pattern},
      {"fail_pattern", settings.fail_pattern},
      {"rank_weights", settings.rank_weights}};
  return FormatRunJson(plan);
}

std::string WhatIsMissing(const Workload& workload, const Commands& commands, bool ran) {
  const Site& site = workload.site;
  const bool is_cuda = workload.extension() == ".cu";
  const std::string again = ", then run `sce workload setup` or correct the site file";
  for (const std::string& tool : {commands.build.front(), commands.launch.front()}) {
    if (FindProgram(tool)) continue;
    return fmt::format("{} was not found; install {}{}", tool,
                       tool.ends_with("nvcc") ? "the CUDA Toolkit" : "Open MPI and its headers",
                       again);
  }
  if (workload.Mentions("nccl.h") && !NcclIn(site.nccl_home)) {
    return "NCCL was not found; set NCCL_HOME" + again;
  }
  if (site.multi_node && !site.hostfile.empty() && !std::filesystem::exists(site.hostfile)) {
    return fmt::format("the hostfile {} does not exist; correct the site file", site.hostfile);
  }
  if (ran && is_cuda && !site.multi_node && site.gpu_count == 0) {
    return "the site has no GPU; use a machine with one" + again;
  }
  return "";
}

}  // namespace sce::workload
