# The pointwise scheduler as docs/extending.md changes it. The program lies in the changed tree, so
# it also takes its device headers from there.
set(tree ${CMAKE_CURRENT_BINARY_DIR}/tree)
file(GLOB originals CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/strategy/kernels/map/*)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/strategy/device/*)
file(GLOB changed RELATIVE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/strategy/kernels/map/*.cc)
list(TRANSFORM changed PREPEND ${tree}/)
add_custom_command(
  OUTPUT ${changed}
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DTREE=${tree} -P
          ${CMAKE_CURRENT_SOURCE_DIR}/apply_guide.cmake
  DEPENDS apply_guide.cmake ${PROJECT_SOURCE_DIR}/docs/extending.md ${originals} ${headers}
  VERBATIM)

sce_test(extending sce_test_support)
target_sources(extending_test PRIVATE ${changed})
target_include_directories(extending_test BEFORE PRIVATE ${tree})
# The changed definitions come first, and take the place of the library's.
target_link_options(extending_test PRIVATE LINKER:--allow-multiple-definition)
set_target_properties(extending_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${tree}/bin
                                                EXPORT_COMPILE_COMMANDS OFF)
