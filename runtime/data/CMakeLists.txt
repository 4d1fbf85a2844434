# The Python readers' worker becomes a string literal.
file(READ python/worker.py worker_source)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/runtime/data/python/worker.inc
  CONTENT [[R"python(@worker_source@)python"]] @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS python/worker.py)

weft_library(data
  SOURCES data.cc data_file.cc mnist_reader.cc npy.cc numpy_reader.cc reader.cc selection.cc synthetic_reader.cc
    transforms.cc python_reader.cc python/channel.cc python/interpreter.cc python/process.cc
  PUBLIC weft::proto
  PRIVATE weft::compiler absl::cleanup Threads::Threads ZLIB::ZLIB)

# These loop over every value of every sample, and g++ vectorizes loops of unknown length only from -O3.
set_source_files_properties(mnist_reader.cc transforms.cc PROPERTIES
  COMPILE_OPTIONS $<$<CONFIG:Release>:-O3> SKIP_PRECOMPILE_HEADERS ON)
