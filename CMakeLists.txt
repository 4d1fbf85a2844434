cmake_minimum_required(VERSION 3.22)
project(weft VERSION 0.1.0 DESCRIPTION "A model-graph compiler and training runtime" LANGUAGES C CXX)

set(WEFT_CUDA AUTO CACHE STRING "Build the cuda backend: AUTO, ON or OFF")
set_property(CACHE WEFT_CUDA PROPERTY STRINGS AUTO ON OFF)
option(WEFT_TESTS "Build the tests" OFF)
option(WEFT_PYTHON "Build the Python packages lbann and weft" OFF)
option(WEFT_FETCH_CUDNN_FRONTEND "With WEFT_PYTHON and CUDA, have pip fetch cudnn-frontend's headers" ON)
option(WEFT_WERROR "Treat compiler warnings as errors" OFF)
set(WEFT_SANITIZE "" CACHE STRING "What to pass to -fsanitize, such as address,undefined")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# Compiling several files as one halves the build time, most of which goes into the same templates. So a name in an
# unnamed namespace must be unique within its folder.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
# Without optimization, training is many times as slow.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  add_compile_options(-O2)
endif()

# Position-independent code would otherwise inline no function that another library could replace.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fno-semantic-interposition>)

include(cmake/Dependencies.cmake)
if(WEFT_SANITIZE)
  add_compile_options(-fsanitize=${WEFT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${WEFT_SANITIZE})
endif()
include(cmake/Targets.cmake)
include(cmake/Generated.cmake)
include(cmake/Layout.cmake)

# A project that contains weft gets only its libraries and its program.
if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

add_subdirectory(examples)
add_subdirectory(bench)
if(NOT WEFT_SANITIZE)
  include(cmake/Install.cmake)
endif()
if(WEFT_PYTHON)
  include(cmake/Python.cmake)
endif()

if(WEFT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
