weft_test(modules SOURCES structure_test.cc values_test.cc LIBRARIES weft::frontend weft_test_support)
