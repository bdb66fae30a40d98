# What an installation holds. Every path in it is relative, so it may be moved as a whole.
#   bin/sce      the launcher: finds or installs PyTorch and NVRTC, then starts libexec/sce
#   libexec/     the programs
#   share/sce/   the run-time files, laid out as in the checkout
#   share/sce-chart.js/   Chart.js, for the reports
#   include/, lib/   the public library; see library/

add_custom_target(programs)
foreach(folder ${sce_folders})
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
    foreach(target ${targets})
      get_target_property(type ${target} TYPE)
      if(type MATCHES "EXECUTABLE|MODULE_LIBRARY")
        add_dependencies(programs ${target})
        install(TARGETS ${target} DESTINATION libexec COMPONENT runtime)
      endif()
    endforeach()
  endif()
endforeach()

install(PROGRAMS scripts/lib/launcher.sh DESTINATION bin RENAME sce COMPONENT runtime)
install(FILES scripts/lib/system.sh scripts/lib/python.sh scripts/lib/find_torch.py
              scripts/lib/packages.txt DESTINATION share/sce/scripts/lib COMPONENT runtime)

# Kernels are compiled at run time, for a GPU or for the emulator, so those sources are data too.
install(
  DIRECTORY ${sce_folders} configs
  DESTINATION share/sce
  COMPONENT runtime
  OPTIONAL
  REGEX "\\.(cc|h|cc\\.in|cmake)$|/(CMakeLists\\.txt|__pycache__)$" EXCLUDE)
install(DIRECTORY strategy/device strategy/emulator DESTINATION share/sce/strategy
        COMPONENT runtime OPTIONAL)
install(FILES runtime/driver.h runtime/launcher.h runtime/plain_vector.h
        DESTINATION share/sce/runtime COMPONENT runtime)
include(${CMAKE_CURRENT_LIST_DIR}/ChartJs.cmake)
install(FILES LICENSE DESTINATION share/doc/sce RENAME copyright COMPONENT runtime)
