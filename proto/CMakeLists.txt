set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

# weft_schema_library(name folder file...) compiles those .proto files of the folder.
function(weft_schema_library name folder)
  list(TRANSFORM ARGN REPLACE ".+" "${CMAKE_CURRENT_SOURCE_DIR}/${folder}/\\0.proto" OUTPUT_VARIABLE files)
  list(TRANSFORM ARGN REPLACE ".+" "${generated}/proto/${folder}/\\0.pb.cc" OUTPUT_VARIABLE sources)
  list(TRANSFORM ARGN REPLACE ".+" "${generated}/proto/${folder}/\\0.pb.h" OUTPUT_VARIABLE headers)
  add_custom_command(
    OUTPUT ${sources} ${headers}
    COMMAND protobuf::protoc --cpp_out=${generated} --proto_path=${PROJECT_SOURCE_DIR} ${files}
    DEPENDS ${files}
    COMMENT "Compiling proto/${folder}"
    VERBATIM)
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)
  target_link_libraries(${name} PUBLIC protobuf::libprotobuf)
  target_compile_options(${name} PRIVATE -O1)
  set_target_properties(${name} PROPERTIES UNITY_BUILD OFF) # protoc gives its files' statics the same names.
endfunction()

weft_schema_library(weft_schema schema
  annotations common operators layers optimizers weights callbacks readers model trainer experiment)
weft_schema_library(weft_foreign_formats foreign onnx tensorboard)

# Parsing the schema's and Abseil's headers is most of a file's compile time.
file(CONFIGURE OUTPUT ${generated}/empty.cc CONTENT "")
add_library(weft_pch OBJECT ${generated}/empty.cc)
target_link_libraries(weft_pch PRIVATE weft_schema)
target_precompile_headers(weft_pch PRIVATE ${WEFT_COMMON_HEADERS} <proto/schema/experiment.pb.h>)
weft_warnings(weft_pch)

weft_library(proto
  SOURCES error.cc experiment.cc files.cc load.cc override.cc ranges.cc reflection.cc source_map.cc
    spelling.cc text_editor.cc text_parser.cc text_tree.cc typography.cc unicode.cc
    dialects/old_fields.cc dialects/old_inputs.cc dialects/old_layers.cc dialects/rewrite.cc dialects/upgrade.cc
  PUBLIC weft_schema absl::flat_hash_map absl::flat_hash_set absl::inlined_vector absl::str_format absl::strings
  PRIVATE ICU::uc)
