weft_test(compiler
  SOURCES ir_test.cc kernels_test.cc layers_test.cc plan_test.cc primitives_test.cc property_test.cc
  LIBRARIES weft::frontend weft_test_support rapidcheck)
