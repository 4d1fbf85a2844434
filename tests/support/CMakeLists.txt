add_library(weft_test_support STATIC backends.cc evaluate.cc)
target_link_libraries(weft_test_support PUBLIC weft::runtime GTest::gmock)
weft_expose_folder(weft_test_support)
weft_warnings(weft_test_support)
