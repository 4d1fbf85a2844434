weft_test(proto SOURCES dialects/dialects_test.cc io/experiment_test.cc io/origins_test.cc text/typography_test.cc)
