find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

# weft_test(name SOURCES ... LIBRARIES ...) declares the GoogleTest program <name>_test.
function(weft_test name)
  cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name}_test ${arg_SOURCES})
  target_link_libraries(${name}_test PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  target_compile_options(${name}_test PRIVATE -O0) # Tests spend their time in the libraries.
  weft_expose_folder(${name}_test)
  weft_warnings(${name}_test)
  add_test(NAME ${name} COMMAND ${name}_test)
endfunction()

foreach(folder support proto compiler graph modules frontend runtime)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()
