weft_test(proto SOURCES experiment_test.cc LIBRARIES weft::proto)
