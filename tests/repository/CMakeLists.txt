# These check the manual, the benchmarks and the build's rules, and need only Python's standard library.
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

add_test(NAME docs COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/docs_test.py)

add_test(NAME walkthrough
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/walkthrough_test.py $<TARGET_FILE:weft>)

add_test(NAME reference_kernels COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/reference_kernels_test.py
  $<TARGET_FILE:weft> $<TARGET_FILE:bench_workloads>)

add_test(NAME configure COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/configure_test.py
  ${CMAKE_COMMAND} -G ${CMAKE_GENERATOR} -DCMAKE_C_COMPILER=${CMAKE_C_COMPILER} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}
  "-DCMAKE_PREFIX_PATH=${CMAKE_PREFIX_PATH}")
