sce_test(report sce_experiments)
