sce_test(ablate sce_experiments nlohmann_json::nlohmann_json)
