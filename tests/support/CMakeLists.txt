weft_library(test_support SOURCES backends.cc evaluate.cc experiments.cc training.cc
  PUBLIC weft::runtime GTest::gmock)
