sce_library(report sce_run)
