weft_test(modules SOURCES structure_test.cc LIBRARIES weft::frontend)
