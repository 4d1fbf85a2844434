weft_library(frontend
  SOURCES model.cc readers.cc
  PUBLIC weft::graph weft::modules
  PRIVATE weft::proto weft::compiler)
