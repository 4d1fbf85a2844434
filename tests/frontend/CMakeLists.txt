weft_test(frontend SOURCES export_test.cc LIBRARIES weft::frontend weft::proto)
