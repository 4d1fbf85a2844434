weft_test(graph SOURCES graph_test.cc LIBRARIES weft::frontend)

weft_test(external SOURCES external_test.cc LIBRARIES weft::frontend weft_test_support)

# If this fails, copy the generated page over the one in docs/.
add_test(NAME layer_reference
  COMMAND diff ${PROJECT_SOURCE_DIR}/docs/layers.md ${PROJECT_BINARY_DIR}/generated/docs/layers.md)
