sce_test(optimize sce_optimize nlohmann_json::nlohmann_json)
