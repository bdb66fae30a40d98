find_package(CURL MODULE REQUIRED)
find_package(OpenSSL REQUIRED)

sce_library(agents sce_judge sce_rag sce_roofline sce_strategy CURL::libcurl OpenSSL::Crypto)
sce_add_protos(agents)
