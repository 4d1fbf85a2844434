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

# Parsing these headers is most of a file's compile time.
function(weft_precompiled_header name)
  add_library(${name} OBJECT ${generated}/empty.cc)
  target_link_libraries(${name} PRIVATE weft_schema absl::flat_hash_map)
  target_precompile_headers(${name} PRIVATE ${WEFT_COMMON_HEADERS} ${ARGN})
  weft_warnings(${name})
endfunction()

function(weft_folder_targets result)
  list(TRANSFORM ARGN REPLACE "/" "_")
  list(TRANSFORM ARGN PREPEND weft_folder_)
  set(${result} ${ARGN} PARENT_SCOPE)
endfunction()

# weft_folder(path [USES folder...] [LINKS library...] [OPTIONS flag...] [EXCLUDE regex] [NO_PCH]) compiles the sources
# that lie directly in a folder. They can include its own headers and those of the folders that it uses, directly or
# not. No other is on their include path, and a folder must be declared before it is used, so there can be no circle.
# NO_PCH is for flags, such as OpenMP's, that differ from those of the precompiled headers.
function(weft_folder path)
  cmake_parse_arguments(arg NO_PCH EXCLUDE "USES;LINKS;OPTIONS" ${ARGN})
  weft_folder_targets(target ${path})
  weft_folder_targets(used ${arg_USES})
  file(GLOB sources CONFIGURE_DEPENDS ${path}/*.cc)
  if(arg_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX "/(${arg_EXCLUDE})\\.cc$")
  endif()
  add_library(${target} OBJECT ${sources})

  set(root ${PROJECT_BINARY_DIR}/folders/${target})
  file(REMOVE_RECURSE ${root})
  file(MAKE_DIRECTORY ${root}/${path})
  file(GLOB headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${path}/*.h ${path}/*.def)
  foreach(header ${headers})
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${header} ${root}/${header} SYMBOLIC)
  endforeach()
  target_include_directories(${target} PUBLIC ${root} ${PROJECT_SOURCE_DIR}/include)

  set(header weft_plain_pch)
  foreach(other ${used})
    if(NOT TARGET ${other})
      message(FATAL_ERROR "${path} uses ${other}, which must be declared before it")
    endif()
    get_target_property(its_header ${other} WEFT_PCH)
    if(its_header STREQUAL weft_pch)
      set(header weft_pch)
    endif()
  endforeach()
  if(path STREQUAL proto)
    set(header weft_pch)
  endif()
  set_target_properties(${target} PROPERTIES WEFT_PCH ${header})
  if(NOT arg_NO_PCH)
    target_precompile_headers(${target} REUSE_FROM ${header})
  endif()
  target_link_libraries(${target} PUBLIC ${used} PRIVATE ${arg_LINKS})
  target_compile_options(${target} PRIVATE ${arg_OPTIONS})
  weft_warnings(${target})
  set_property(GLOBAL APPEND PROPERTY WEFT_NEW_FOLDERS ${target})
endfunction()

# weft_library(name [library...]) joins the folders declared since the last library into weft_<name>.
function(weft_library name)
  get_property(folders GLOBAL PROPERTY WEFT_NEW_FOLDERS)
  set_property(GLOBAL PROPERTY WEFT_NEW_FOLDERS "")
  add_library(weft_${name} STATIC)
  add_library(weft::${name} ALIAS weft_${name})
  set_target_properties(weft_${name} PROPERTIES WEFT_FOLDERS "${folders}" LINKER_LANGUAGE CXX)
  target_link_libraries(weft_${name} PRIVATE ${ARGN})
  foreach(folder ${folders})
    target_sources(weft_${name} PRIVATE $<TARGET_OBJECTS:${folder}>)
    get_target_property(libraries ${folder} LINK_LIBRARIES)
    list(FILTER libraries EXCLUDE REGEX "^weft_folder_")
    target_link_libraries(weft_${name} PRIVATE ${libraries})
  endforeach()
  target_include_directories(weft_${name} INTERFACE ${PROJECT_SOURCE_DIR}/include)
  target_compile_features(weft_${name} INTERFACE cxx_std_20)
endfunction()
