sce_test(run sce_run nlohmann_json::nlohmann_json)
