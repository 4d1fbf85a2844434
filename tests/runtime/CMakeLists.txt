add_subdirectory(data)
add_subdirectory(comm)
add_subdirectory(training/second_order)

weft_test(runtime
  SOURCES backends/disk_cache_test.cc engine/float64_test.cc engine/health_test.cc engine/import_test.cc
          engine/predictor_test.cc
          training/batch_queue_test.cc training/settings_test.cc training/training_test.cc
          training/callbacks/numbers_test.cc training/callbacks/reports_test.cc
  LIBRARIES weft_test_support weft::frontend)
target_compile_definitions(runtime_test PRIVATE "WEFT_CORPUS=\"${PROJECT_SOURCE_DIR}/tests/fuzz/corpus\"")

weft_test(cpu SOURCES backends/cpu_kernels_test.cc backends/machine_loop_test.cc backends/vector_math_test.cc
  LIBRARIES weft_test_support hwy::hwy)

weft_test(checkpoints
  SOURCES training/checkpoints/names_test.cc training/checkpoints/restart_test.cc training/checkpoints/saved_models_test.cc
  LIBRARIES weft_test_support)
target_compile_definitions(checkpoints_test PRIVATE "WEFT_TEST_FOLDER=\"${CMAKE_CURRENT_SOURCE_DIR}/training/checkpoints\"")

weft_test(tournaments RANKS 4 SOURCES training/tournaments/tournaments_test.cc LIBRARIES weft_teams weft::frontend MPI::MPI_CXX)

weft_test(cli SOURCES cli/commands_test.cc cli/lbann_test.cc cli/outputs_test.cc cli/survival_test.cc
  LIBRARIES weft_test_support nlohmann_json::nlohmann_json)

weft_test(ranks RANKS 4 SOURCES training/ranks_test.cc LIBRARIES weft_teams weft::frontend MPI::MPI_CXX)

weft_test(launch SOURCES cli/launch_test.cc LIBRARIES weft::frontend weft_test_support nlohmann_json::nlohmann_json)
weft_test(slurm UNDER ${PROJECT_SOURCE_DIR}/scripts/with-slurm SOURCES cli/slurm_test.cc LIBRARIES weft_test_support)
set_tests_properties(slurm PROPERTIES SKIP_RETURN_CODE 77)
set_property(TEST slurm APPEND PROPERTY ENVIRONMENT LSAN_OPTIONS=detect_leaks=0) # Open MPI leaks.
weft_tests_on_the_simulated_gpu(runtime checkpoints ranks)
weft_tests_run_the_program(cli launch slurm)

if(WEFT_HAS_CUDA)
  weft_test(gpu SOURCES cli/gpu_faults_test.cc cli/gpu_test.cc LIBRARIES weft_test_support nlohmann_json::nlohmann_json)
  weft_tests_run_the_program(gpu)
  target_compile_definitions(gpu_test PRIVATE "WEFT_WITH_SIMULATED_GPU=\"${PROJECT_SOURCE_DIR}/scripts/with-simulated-gpu\"")
  add_dependencies(gpu_test weft_simulated_gpu lenet lstm)
  set_property(TEST gpu APPEND PROPERTY ENVIRONMENT WEFT_SIM_LIBRARY=$<TARGET_FILE:weft_simulated_gpu>)
endif()
