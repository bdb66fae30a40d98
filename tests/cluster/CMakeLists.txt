sce_test(cluster sce_experiments nlohmann_json::nlohmann_json)
