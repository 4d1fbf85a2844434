# These import the packages from the build directory, and take their expected values from NumPy.
file(GLOB programs CONFIGURE_DEPENDS *_test.py)
foreach(program ${programs})
  cmake_path(GET program STEM name)
  string(REGEX REPLACE "_test$" "" name python_${name})
  add_test(NAME ${name} COMMAND ${Python_EXECUTABLE} -B ${program})
  set_tests_properties(${name} PROPERTIES TIMEOUT 1200 ENVIRONMENT
    "${test_settings};PYTHONPATH=${PROJECT_BINARY_DIR}/python;PYTHONDONTWRITEBYTECODE=1;WEFT_MPIEXEC=${MPIEXEC_EXECUTABLE};WEFT_CMAKE=${CMAKE_COMMAND}")
endforeach()
