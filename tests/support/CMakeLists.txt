weft_test_library(test_support SOURCES backends.cc evaluate.cc experiments.cc simulated_gpu.cc training.cc
  LIBRARIES weft::selftest weft::runtime weft::frontend GTest::gmock)
target_precompile_headers(weft_test_support REUSE_FROM weft_pch)
