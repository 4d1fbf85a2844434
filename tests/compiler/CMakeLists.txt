weft_test(compiler
  SOURCES host_kernels.cc ir_test.cc kernels_test.cc layers_test.cc plan_test.cc primitives_test.cc property_test.cc
  LIBRARIES weft::frontend weft_test_support rapidcheck ${CMAKE_DL_LIBS})
set_source_files_properties(host_kernels.cc PROPERTIES COMPILE_DEFINITIONS
  "WEFT_HOST_COMPILER=\"${CMAKE_CXX_COMPILER}\";WEFT_CUDA_ON_HOST=\"${CMAKE_CURRENT_SOURCE_DIR}/cuda_on_host.inc\"")
