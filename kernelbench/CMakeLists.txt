sce_library(kernelbench sce_strategy)
