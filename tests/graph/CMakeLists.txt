weft_test(graph SOURCES graph_test.cc LIBRARIES weft::graph)
