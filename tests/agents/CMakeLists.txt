sce_test(agents sce_agents sce_run)
