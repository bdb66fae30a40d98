sce_library(experiments sce_report)
