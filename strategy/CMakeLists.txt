find_package(Boost CONFIG REQUIRED COMPONENTS context)

sce_library(strategy sce_runtime Boost::context)
sce_add_protos(strategy)

sce_program(sce-nvrtc SOURCES codegen/nvrtc_main.cc codegen/nvrtc.cc LIBS sce_base)
add_dependencies(sce_strategy sce-nvrtc)

# The emulator switches fibers millions of times in one test, so it is optimized in every build.
file(GLOB machine_sources CONFIGURE_DEPENDS emulator/machine*.cc)
set_source_files_properties(${machine_sources} PROPERTIES COMPILE_OPTIONS -O2)

# A fiber's last frames never return, so AddressSanitizer's marks on them would outlive the stack.
if(CMAKE_BUILD_TYPE STREQUAL Sanitize)
  file(GLOB emulator_sources CONFIGURE_DEPENDS emulator/*.cc)
  set_property(SOURCE ${emulator_sources} APPEND PROPERTY COMPILE_OPTIONS --param=asan-stack=0)
endif()
