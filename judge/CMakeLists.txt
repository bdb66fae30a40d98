find_library(SCE_SECCOMP_LIBRARY seccomp REQUIRED)

sce_library(judge sce_kernelbench ${SCE_SECCOMP_LIBRARY})

sce_program(sce-runner SOURCES runner/main.cc LIBS sce_judge)
sce_program(sce-sandbox SOURCES runner/sandbox_main.cc LIBS sce_judge)
add_dependencies(sce_judge sce-launcher)
