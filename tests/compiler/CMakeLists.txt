weft_library(host_kernels NO_PCH SOURCES host_kernels.cc PUBLIC weft_test_support PRIVATE ${CMAKE_DL_LIBS})
target_compile_options(weft_host_kernels PRIVATE -O0)
target_compile_definitions(weft_host_kernels PRIVATE
  "WEFT_HOST_COMPILER=\"${CMAKE_CXX_COMPILER}\";WEFT_CUDA_ON_HOST=\"${CMAKE_CURRENT_SOURCE_DIR}/cuda_on_host.inc\"")

weft_test(compiler
  SOURCES ir_test.cc kernels_test.cc plan_test.cc primitives_test.cc property_test.cc
  LIBRARIES weft::frontend weft_host_kernels rapidcheck)
weft_test(layers
  SOURCES layers/behaviour_test.cc layers/errors_test.cc layers/layer_cases.cc layers/one_layer.cc
          layers/operator_cases.cc layers/table_test.cc
  LIBRARIES weft::frontend weft_host_kernels)
