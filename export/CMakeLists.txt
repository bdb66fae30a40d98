sce_library(export sce_run)
