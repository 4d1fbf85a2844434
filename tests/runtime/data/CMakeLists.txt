weft_test(data SOURCES data_test.cc LIBRARIES weft::data ZLIB::ZLIB)

weft_test(python SOURCES python_test.cc LIBRARIES weft_test_support)
set_source_files_properties(python_test.cc PROPERTIES
  COMPILE_DEFINITIONS "WEFT_PROGRAM=\"$<TARGET_FILE:weft>\";WEFT_MPIEXEC=\"${MPIEXEC_EXECUTABLE}\"")
add_dependencies(python_test weft)
