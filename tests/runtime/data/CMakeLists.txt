weft_test(data SOURCES data_test.cc LIBRARIES weft::runtime ZLIB::ZLIB)
weft_test(sample_lists SOURCES sample_lists_test.cc LIBRARIES weft_test_support)

weft_test(python SOURCES python_test.cc LIBRARIES weft_test_support)
weft_tests_run_the_program(python)
