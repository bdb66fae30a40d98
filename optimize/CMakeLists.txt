sce_library(optimize sce_export)
