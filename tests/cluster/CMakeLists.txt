sce_test(cluster sce_run nlohmann_json::nlohmann_json)
