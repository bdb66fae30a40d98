find_package(yaml-cpp REQUIRED)

sce_library(kernelbench sce_strategy)
# The target's name differs between releases of yaml-cpp.
target_link_libraries(sce_kernelbench
                      PUBLIC $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)
