find_package(yaml-cpp REQUIRED)

sce_library(run sce_executor)
# The target's name differs between releases of yaml-cpp.
target_link_libraries(sce_run
                      PUBLIC $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)
