sce_library(workload sce_run)
