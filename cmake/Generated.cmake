# The sources that the build writes, all of them below `generated`.

set(generated ${PROJECT_BINARY_DIR}/generated)
file(CONFIGURE OUTPUT ${generated}/empty.cc CONTENT "")

# weft_protobuf_library(name folder) compiles the folder's .proto files.
function(weft_protobuf_library name folder)
  file(GLOB files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${folder}/*.proto)
  list(TRANSFORM files REPLACE "(.+)\\.proto" "${generated}/\\1.pb.cc" OUTPUT_VARIABLE sources)
  list(TRANSFORM files REPLACE "(.+)\\.proto" "${generated}/\\1.pb.h" OUTPUT_VARIABLE headers)
  list(TRANSFORM files PREPEND ${PROJECT_SOURCE_DIR}/)
  add_custom_command(
    OUTPUT ${sources} ${headers}
    COMMAND protobuf::protoc --cpp_out=${generated} --proto_path=${PROJECT_SOURCE_DIR} ${files}
    DEPENDS ${files}
    COMMENT "Compiling ${folder}/*.proto"
    VERBATIM)
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} SYSTEM PUBLIC ${generated})
  target_link_libraries(${name} PUBLIC protobuf::libprotobuf)
  target_compile_options(${name} PRIVATE -O1)
  set_target_properties(${name} PROPERTIES UNITY_BUILD OFF) # protoc gives its files' statics the same names.
endfunction()

weft_protobuf_library(weft_schema proto/schema)
weft_protobuf_library(weft_tensorboard runtime/formats)
weft_precompiled_header(weft_plain_pch)
weft_precompiled_header(weft_pch <proto/schema/experiment.pb.h>)

# The builders, their headers and the reference of layers, from the schema.
weft_folder(graph/generator LINKS weft_schema absl::strings OPTIONS -O0 NO_PCH) # It runs for milliseconds.
set_property(GLOBAL PROPERTY WEFT_NEW_FOLDERS "")
add_executable(generate_builders)
target_link_libraries(generate_builders PRIVATE weft_folder_graph_generator)
set_target_properties(generate_builders PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(headers common initializers optimizers callbacks readers averaging lbfgs mesh layers)
list(TRANSFORM headers REPLACE ".+" "${generated}/weft/generated/\\0.h")
set(builders ${generated}/graph/generated/builders.cc)
file(GLOB schema_files proto/schema/*.proto)
add_custom_command(
  OUTPUT ${builders} ${generated}/graph/generated/writers.h ${headers} ${generated}/docs/layers.md
  COMMAND protobuf::protoc --descriptor_set_out=schema.pb --include_imports --include_source_info
          --proto_path=${PROJECT_SOURCE_DIR} ${schema_files}
  COMMAND generate_builders schema.pb ${generated}
  DEPENDS generate_builders ${schema_files}
  COMMENT "Generating the builders"
  VERBATIM)
# As part of the library, the command would wait for all that the library links.
add_custom_target(weft_builders DEPENDS ${builders})
# It only copies fields, so optimizing it would cost build time and gain nothing.
set_source_files_properties(${builders} PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)

# The site profiles and the Python readers' worker become string literals, so that a program finds them wherever it is.
set(sites "")
file(GLOB profiles CONFIGURE_DEPENDS frontend/launcher/sites/*.yaml)
foreach(profile ${profiles})
  cmake_path(GET profile FILENAME name)
  file(READ ${profile} yaml)
  string(APPEND sites "{\"${name}\", R\"yaml(${yaml})yaml\"},\n")
endforeach()
file(CONFIGURE OUTPUT ${generated}/frontend/generated/sites.inc CONTENT "@sites@" @ONLY)
file(READ runtime/data/python/worker.py worker_source)
file(CONFIGURE OUTPUT ${generated}/runtime/data/python/worker.inc CONTENT [[R"python(@worker_source@)python"]] @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${profiles} runtime/data/python/worker.py)
