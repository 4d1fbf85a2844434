find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# Lets Open MPI run in a container, and with more ranks than cores.
set(mpi_settings OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
  OMPI_MCA_mpi_yield_when_idle=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe)

if(NOT WEFT_HAS_CUDA)
  list(APPEND mpi_settings CUDA_VISIBLE_DEVICES=) # Otherwise a GPU that this build cannot use would stop `auto`.
endif()
set(test_settings ${mpi_settings} WEFT_CACHE_DIR=${PROJECT_BINARY_DIR}/cache)

# A program rather than a library, so that its header is compiled with the flags of the test programs.
add_executable(weft_test_pch ${PROJECT_BINARY_DIR}/generated/empty.cc)
set_target_properties(weft_test_pch PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(weft_test_pch PRIVATE GTest::gmock GTest::gtest_main absl::flat_hash_map)
target_compile_options(weft_test_pch PRIVATE -O0)
target_precompile_headers(weft_test_pch PRIVATE <gmock/gmock.h> ${WEFT_COMMON_HEADERS})
weft_warnings(weft_test_pch)

# Tests may include any header.
add_library(weft_internals INTERFACE)
target_include_directories(weft_internals INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(weft_internals INTERFACE weft_core weft_schema ${WEFT_ABSEIL})

# weft_test_library(name SOURCES ... LIBRARIES ...) declares weft_<name>, for what several tests share.
function(weft_test_library name)
  cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_library(weft_${name} STATIC ${arg_SOURCES})
  target_link_libraries(weft_${name} PUBLIC ${arg_LIBRARIES} weft_internals)
  weft_warnings(weft_${name})
endfunction()

function(weft_add_test name)
  add_test(NAME ${name} COMMAND ${ARGN} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${test_settings}" TIMEOUT 1200)
endfunction()

# weft_test(name [RANKS n | UNDER program] SOURCES ... LIBRARIES ...) declares the GoogleTest program <name>_test.
function(weft_test name)
  cmake_parse_arguments(arg "" "RANKS;UNDER" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name}_test ${arg_SOURCES})
  target_link_libraries(${name}_test PRIVATE ${arg_LIBRARIES} weft_internals GTest::gmock GTest::gtest_main)
  target_compile_options(${name}_test PRIVATE -O0) # Tests spend their time in the libraries.
  weft_warnings(${name}_test)
  target_precompile_headers(${name}_test REUSE_FROM weft_test_pch)
  set(launcher ${arg_UNDER})
  if(arg_RANKS)
    set(launcher ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${arg_RANKS})
  endif()
  set_target_properties(${name}_test PROPERTIES WEFT_LAUNCHER "${launcher}")
  weft_add_test(${name} ${launcher} $<TARGET_FILE:${name}_test> --gtest_filter=-*Simulated*)
endfunction()

# weft_tests_on_the_simulated_gpu(name... [EXCEPT pattern...]) runs these programs a second time, as <name>_simulated:
# their tests for cuda, and those that need the simulated GPU.
function(weft_tests_on_the_simulated_gpu)
  cmake_parse_arguments(arg "" "" EXCEPT ${ARGN})
  list(JOIN arg_EXCEPT ":" too_slow)
  if(NOT WEFT_HAS_CUDA)
    return()
  endif()
  foreach(name ${arg_UNPARSED_ARGUMENTS})
    get_target_property(launcher ${name}_test WEFT_LAUNCHER)
    add_dependencies(${name}_test weft_simulated_gpu)
    weft_add_test(${name}_simulated ${PROJECT_SOURCE_DIR}/scripts/with-simulated-gpu ${launcher}
      $<TARGET_FILE:${name}_test> --gtest_filter=*Simulated*:*/cuda*-${too_slow})
    set_property(TEST ${name}_simulated APPEND PROPERTY ENVIRONMENT WEFT_SIM_LIBRARY=$<TARGET_FILE:weft_simulated_gpu>)
    set_tests_properties(${name}_simulated PROPERTIES FAIL_REGULAR_EXPRESSION "SKIPPED|\\] 0 tests from")
  endforeach()
endfunction()

function(weft_tests_run_the_program)
  foreach(name ${ARGN})
    target_compile_definitions(${name}_test PRIVATE "WEFT_PROGRAM=\"$<TARGET_FILE:weft>\"" "WEFT_MPIEXEC=\"${MPIEXEC_EXECUTABLE}\"")
    add_dependencies(${name}_test weft)
  endforeach()
endfunction()

foreach(folder simulated_gpu support proto compiler graph modules frontend runtime fuzz interop package repository)
  add_subdirectory(${folder})
endforeach()
if(WEFT_PYTHON)
  add_subdirectory(python)
endif()
