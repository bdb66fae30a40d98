sce_test(judge sce_judge sce_test_support)
add_dependencies(judge_test sce-runner)
