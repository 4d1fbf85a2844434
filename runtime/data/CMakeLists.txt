# The Python readers' worker becomes a string literal.
file(READ python/worker.py worker_source)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/runtime/data/python/worker.inc
  CONTENT [[R"python(@worker_source@)python"]] @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS python/worker.py)

weft_library(data
  SOURCES array.cc bytes.cc classes.cc data.cc data_file.cc dims.cc entries.cc host_memory.cc libraries.cc
    mnist_reader.cc npy.cc npz_reader.cc numpy_reader.cc open_file.cc preparation.cc prepared.cc reader.cc
    selection.cc source_reader.cc standardization.cc synthetic_reader.cc transforms.cc
    csv/columns.cc csv/csv_reader.cc csv/rows.cc csv/table.cc
    images/cifar10_reader.cc images/decode.cc images/encode.cc images/image_dataset.cc images/image_files_reader.cc
    images/image_transforms.cc images/operations.cc
    python_reader.cc python/channel.cc python/interpreter.cc python/process.cc
  PUBLIC weft::proto weft::compiler
  PRIVATE absl::cleanup absl::node_hash_map libzip Threads::Threads ZLIB::ZLIB)
# These loop over every value of every sample, and g++ vectorizes loops of unknown length only when it is told to.
target_compile_options(weft_data PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>)

foreach(format JPEG PNG)
  if(${format}_FOUND)
    target_link_libraries(weft_data PRIVATE ${format}::${format})
    target_compile_definitions(weft_data PRIVATE WEFT_HAS_${format})
  endif()
endforeach()
if(JPEG_FOUND)
  target_link_libraries(weft_data PRIVATE libexif)
endif()
if(HDF5_FOUND)
  target_sources(weft_data PRIVATE hdf5/dataset.cc hdf5/hdf5_reader.cc hdf5/unpacked_rows.cc)
  target_compile_definitions(weft_data PRIVATE WEFT_HAS_HDF5)
  target_include_directories(weft_data SYSTEM PRIVATE ${HDF5_C_INCLUDE_DIRS})
  target_link_libraries(weft_data PRIVATE ${HDF5_C_LIBRARIES})
else()
  target_sources(weft_data PRIVATE without_hdf5.cc)
endif()
