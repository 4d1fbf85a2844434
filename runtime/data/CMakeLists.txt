weft_library(data
  SOURCES data.cc data_file.cc mnist_reader.cc npy.cc numpy_reader.cc reader.cc selection.cc synthetic_reader.cc
    transforms.cc
  PUBLIC weft::proto
  PRIVATE weft::compiler ZLIB::ZLIB)

# These loop over every value of every sample, and g++ vectorizes loops of unknown length only from -O3.
set_source_files_properties(mnist_reader.cc transforms.cc PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
