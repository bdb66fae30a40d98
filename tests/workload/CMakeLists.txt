sce_test(workload sce_experiments)
