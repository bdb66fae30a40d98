cmake_minimum_required(VERSION 3.24)
# The build type Sanitize. It comes first, because project() would cache empty flags for it.
set(CMAKE_CXX_FLAGS_SANITIZE
    "-O0 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS"
    CACHE STRING "Flags of the build type Sanitize")
project(
  sce
  VERSION 0.2.0
  DESCRIPTION "Evolves verified GPU kernels for PyTorch programs"
  LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# With CMAKE_UNITY_BUILD, one unit for each target, so that a new file never regroups the others.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
option(SCE_BUILD_TESTS "Build the tests and benchmarks" ON)

include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

# Each folder may depend only on those before it.
set(sce_folders base runtime strategy roofline rag kernelbench judge agents executor run export report
                optimize workload experiments cli)
foreach(folder ${sce_folders})
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()

add_subdirectory(library)
include(cmake/Install.cmake)
include(cmake/Package.cmake)

if(SCE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
