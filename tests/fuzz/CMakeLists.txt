weft_test_library(fuzz_targets SOURCES targets.cc LIBRARIES weft::frontend weft_test_support)
target_compile_options(weft_fuzz_targets PRIVATE -O0)

weft_test(fuzz_corpus SOURCES corpus_test.cc LIBRARIES weft_fuzz_targets)
target_compile_definitions(fuzz_corpus_test PRIVATE "WEFT_CORPUS=\"${CMAKE_CURRENT_SOURCE_DIR}/corpus\"")

# Every configuration knows these sources, so that they are linted.
add_executable(fuzzer EXCLUDE_FROM_ALL fuzzer.cc mutate.cc)
target_link_libraries(fuzzer PRIVATE weft_fuzz_targets)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
