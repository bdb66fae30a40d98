sce_test(workload sce_workload)
