weft_test(data SOURCES data_test.cc LIBRARIES weft::data ZLIB::ZLIB)
