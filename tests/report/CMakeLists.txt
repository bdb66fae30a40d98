sce_test(report sce_report)
