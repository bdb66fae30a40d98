// Finds CUDA, NCCL, MPI and the GPUs of this machine. A tool that is missing, fails or hangs leaves
// its keys empty.
#pragma once

#include "workload/site.h"

namespace sce::workload {

Site DetectSite();

// Its launcher takes other flags than MPICH's.
bool HasOpenMpi(const Site& site);

// Such as "mpicc": the one beside the site's launcher, or else the bare name.
std::string MpiTool(const Site& site, const std::string& name);

}  // namespace sce::workload
