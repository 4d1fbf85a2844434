weft_test(proto SOURCES dialects_test.cc experiment_test.cc typography_test.cc LIBRARIES weft::proto)
