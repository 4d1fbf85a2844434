# These check weft against other projects' Python packages, which scripts/test installs in the build directory.
set(python ${PROJECT_BINARY_DIR}/interop/bin/python)
foreach(name arrays columns csv derivatives everyday examples float64 images importing limits memory merged migration models points preprocessing
        release sample_lists sizes splitting summaries)
  add_test(NAME interop_${name} COMMAND ${python} -B ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py)
  set_tests_properties(interop_${name} PROPERTIES REQUIRED_FILES ${python} TIMEOUT 1200 ENVIRONMENT
    "${mpi_settings};WEFT_BIN=${PROJECT_BINARY_DIR}/bin;WEFT_MPIEXEC=${MPIEXEC_EXECUTABLE};WEFT_CACHE_DIR=${PROJECT_BINARY_DIR}/cache")
endforeach()
