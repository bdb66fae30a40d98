sce_library(run sce_executor)
