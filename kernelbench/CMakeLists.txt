find_library(SCE_SECCOMP_LIBRARY seccomp REQUIRED)

sce_library(kernelbench sce_strategy ${SCE_SECCOMP_LIBRARY})

sce_program(sce-runner SOURCES runner/main.cc LIBS sce_kernelbench)
sce_program(sce-sandbox SOURCES runner/sandbox_main.cc LIBS sce_kernelbench)
add_dependencies(sce_kernelbench sce-launcher)
