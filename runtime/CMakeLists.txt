sce_library(runtime sce_base protobuf::libprotobuf)
sce_add_protos(runtime)

# Exported Python files hold this library, so it is small and needs only the C library.
add_library(sce-launcher MODULE library_main.cc)
target_include_directories(sce-launcher PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(sce-launcher PRIVATE -O2 -g0 -fno-exceptions -fno-rtti -fvisibility=hidden
                                            -fno-sanitize=all -fno-stack-protector)
target_link_options(sce-launcher PRIVATE -s -fno-sanitize=all LINKER:-z,noseparate-code)
set_target_properties(sce-launcher PROPERTIES PREFIX "" INSTALL_RPATH ""
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
