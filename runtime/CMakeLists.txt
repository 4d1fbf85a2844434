add_subdirectory(data)

weft_library(backends NO_PCH
  SOURCES
    comm/collective.cc comm/communicator.cc comm/cores.cc comm/errors.cc comm/trainers.cc comm/waiting.cc
    backends/backend.cc backends/disk_cache.cc backends/gpu_presence.cc backends/memory_backend.cc
    backends/rejections.cc backends/versions.cc
    backends/reference/interpreter.cc backends/reference/reference_backend.cc
    backends/cpu/blocks.cc backends/cpu/cpu_backend.cc backends/cpu/indexing.cc backends/cpu/nests.cc
    backends/cpu/onednn.cc backends/cpu/operations.cc backends/cpu/vector_math.cc backends/cpu/windows.cc
  PUBLIC weft::compiler
  PRIVATE absl::cleanup MPI::MPI_CXX OpenMP::OpenMP_CXX oneDNN hwy::hwy ZLIB::ZLIB ${CMAKE_DL_LIBS})
# g++ vectorizes loops of unknown length only from -O3.
set_source_files_properties(backends/cpu/blocks.cc backends/cpu/nests.cc PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
# Highway includes the first again for each instruction set, and its header suits no file after it.
set_source_files_properties(backends/cpu/vector_math.cc backends/versions.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(WEFT_HAS_CUDA)
  # None of these links the driver, so the build also runs on a machine without one.
  target_sources(weft_backends PRIVATE
    backends/cuda/api.cc backends/cuda/cublas.cc backends/cuda/cuda_backend.cc backends/cuda/cudnn.cc
    backends/cuda/executable.cc backends/cuda/kernels.cc backends/cuda/libraries.cc backends/cuda/nccl.cc
    backends/cuda/nvrtc.cc backends/cuda/versions.cc)
  foreach(name attention_check candidates comparison contest device_comparison footprint host_step records sandbox
      seeded_inputs supervisor tuner verification)
    target_sources(weft_backends PRIVATE backends/cuda/autotuning/${name}.cc)
  endforeach()
  target_link_libraries(weft_backends PRIVATE CUDA::cudart CUDA::cublasLt CUDA::nvrtc cuDNN NCCL)
  if(cudnn_frontend_INCLUDE_DIR)
    target_sources(weft_backends PRIVATE backends/cuda/cudnn_graphs.cc)
    target_include_directories(weft_backends SYSTEM PRIVATE ${cudnn_frontend_INCLUDE_DIR})
    # It runs during set-up only, and its headers take minutes to optimize.
    set_source_files_properties(backends/cuda/cudnn_graphs.cc PROPERTIES COMPILE_OPTIONS -O0)
  else()
    target_sources(weft_backends PRIVATE backends/cuda/without_cudnn_frontend.cc)
  endif()
else()
  target_sources(weft_backends PRIVATE backends/cuda/without_cuda.cc)
endif()

weft_library(runtime
  SOURCES
    training/batch_queue.cc training/destinations.cc training/engine.cc training/initializers.cc training/job.cc training/limits.cc
    training/file_names.cc training/memory_check.cc training/weights_layout.cc training/workload.cc
    training/futile_runs.cc training/health.cc training/rate_group.cc
    training/global_statistics.cc training/learner.cc training/progress.cc training/session.cc training/shards.cc training/stopping.cc training/train.cc
    training/checkpoints/changed_data.cc training/checkpoints/changed_settings.cc training/checkpoints/checkpoints.cc
    training/checkpoints/device_state.cc training/checkpoints/durable_files.cc training/checkpoints/manifest.cc
    training/checkpoints/safetensors.cc training/checkpoints/settings.cc training/checkpoints/shared_files.cc
    training/checkpoints/store.cc
    training/tournaments/contestant.cc training/tournaments/heredity.cc training/tournaments/mutation.cc
    training/tournaments/settings.cc training/tournaments/tournaments.cc
    training/callbacks/callback.cc training/callbacks/check_nan.cc training/callbacks/checks.cc
    training/callbacks/description.cc training/callbacks/dumps.cc training/callbacks/evaluation.cc
    training/callbacks/file_formats.cc training/callbacks/hidden_layers.cc training/callbacks/pictures.cc
    training/callbacks/logging.cc training/callbacks/mixup.cc training/callbacks/output_files.cc
    training/callbacks/perturbations.cc training/callbacks/progress_bar.cc training/callbacks/schedules.cc
    training/callbacks/load_model.cc training/callbacks/saved_models.cc training/callbacks/weights_edits.cc
    training/callbacks/exports.cc training/callbacks/summaries.cc training/callbacks/summary_files.cc training/even_out.cc
    models/drawing.cc models/inheritance.cc models/predictor.cc models/preprocessing_json.cc models/stored_weights.cc models/trained_model.cc
    models/onnx/export.cc models/onnx/function_writer.cc models/onnx/graph_writer.cc
  PUBLIC weft::backends weft::data Threads::Threads
  PRIVATE weft_foreign_formats libzip absl::cleanup nlohmann_json::nlohmann_json ZLIB::ZLIB)

weft_library(selftest NO_PCH
  SOURCES selftest/checks.cc selftest/function_cases.cc selftest/model_cases.cc selftest/selftest.cc selftest/step_check.cc
  PUBLIC weft::runtime weft::frontend)
target_compile_options(weft_selftest PRIVATE -O0) # It spends its time in the other libraries.

add_executable(weft cli/arguments.cc cli/bench.cc cli/inspect.cc cli/launch_command.cc cli/launch_flags.cc
  cli/lbann_flags.cc cli/main.cc cli/model_commands.cc cli/predictions_file.cc cli/process.cc cli/run_outputs.cc
  cli/selftest_command.cc cli/signals.cc cli/sweep.cc cli/text_table.cc cli/train.cc cli/upgrade.cc cli/watchdog.cc)
target_link_libraries(weft PRIVATE weft::selftest absl::cleanup CLI11::CLI11 MPI::MPI_CXX nlohmann_json::nlohmann_json)
target_compile_definitions(weft PRIVATE WEFT_VERSION="${PROJECT_VERSION}")
target_compile_options(weft PRIVATE -O0) # It only parses and prints, and its header-only libraries are slow to optimize.
weft_warnings(weft)

# LBANN's launchers and users' scripts call the program by this name.
add_custom_command(TARGET weft POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_FILE_NAME:weft> $<TARGET_FILE_DIR:weft>/lbann VERBATIM)
