# How weft's own targets are declared.

# What the precompiled headers have in common.
set(WEFT_COMMON_HEADERS
  <algorithm> <array> <chrono> <deque> <filesystem> <iostream> <optional> <ranges> <span> <variant>
  <absl/container/flat_hash_map.h> <absl/container/inlined_vector.h> <absl/functional/function_ref.h>
  <absl/strings/str_cat.h> <absl/strings/str_format.h> <absl/strings/str_join.h> <absl/strings/str_split.h>)

function(weft_warnings target)
  # g++ 12 reports overlaps that do not exist inside std::string, and reads of an empty InlinedVector's storage.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic
    "$<$<CXX_COMPILER_ID:GNU>:-Wno-restrict;-Wno-maybe-uninitialized>"
    $<$<BOOL:${WEFT_WERROR}>:-Werror>)
endfunction()

# Exposes the current top-level folder, and no other, to `target` and to what links it. The source root is on no
# include path, so an include that goes against the architecture does not compile.
function(weft_expose_folder target)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  string(REGEX REPLACE "/.*" "" folder ${folder})
  set(root ${PROJECT_BINARY_DIR}/folders/${folder})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${root}/${folder} SYMBOLIC)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${root}>)
endfunction()

# weft_library(name [OBJECT] [NO_PCH] SOURCES ... [PUBLIC ...] [PRIVATE ...]) declares weft_<name> and weft::<name>.
# NO_PCH is for targets whose flags, such as OpenMP's, differ from those of the precompiled header.
function(weft_library name)
  cmake_parse_arguments(arg "OBJECT;NO_PCH" "" "SOURCES;PUBLIC;PRIVATE" ${ARGN})
  if(arg_OBJECT)
    add_library(weft_${name} OBJECT ${arg_SOURCES})
  else()
    add_library(weft_${name} STATIC ${arg_SOURCES})
  endif()
  add_library(weft::${name} ALIAS weft_${name})
  target_link_libraries(weft_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  target_include_directories(weft_${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_compile_features(weft_${name} PUBLIC cxx_std_20)
  weft_expose_folder(weft_${name})
  weft_warnings(weft_${name})
  if(NOT arg_NO_PCH)
    target_precompile_headers(weft_${name} REUSE_FROM weft_pch)
  endif()
endfunction()
