weft_test(frontend SOURCES defaults_test.cc export_test.cc LIBRARIES weft::frontend)

# Without weft_test_support, which would bring the runtime.
weft_test(launcher
  SOURCES launcher/run_test.cc launcher/schedulers_test.cc launcher/script_test.cc launcher/sites_test.cc
          ../support/experiments.cc
  LIBRARIES weft::frontend)
target_compile_definitions(launcher_test PRIVATE "WEFT_STAND_IN=\"${CMAKE_CURRENT_SOURCE_DIR}/launcher/stand_in.py\"")
