# Every folder of the source, from the bottom up, with the folders that it may use. docs/architecture.md tells their jobs.

set(WEFT_ABSEIL absl::cleanup absl::flat_hash_map absl::flat_hash_set absl::inlined_vector absl::node_hash_map
  absl::str_format absl::strings absl::time)
# For loops over every value of every sample: g++ vectorizes those of unknown length only when it is told to.
set(vectorize $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>)


# The core, which needs no device, no MPI and no data.
weft_folder(base LINKS ICU::uc yaml-cpp::yaml-cpp)
target_link_libraries(weft_folder_base PUBLIC ${WEFT_ABSEIL})
weft_folder(proto USES base)
target_link_libraries(weft_folder_proto PUBLIC weft_schema)
weft_folder(proto/text USES proto)
weft_folder(proto/dialects USES proto/text)
weft_folder(proto/io USES proto/dialects)

weft_folder(compiler/ir USES base)
set_source_files_properties(compiler/ir/preprocess.cc PROPERTIES COMPILE_OPTIONS ${vectorize})
weft_folder(compiler/simplify USES compiler/ir)
weft_folder(compiler/autodiff USES compiler/simplify)
weft_folder(compiler/loops USES compiler/simplify)
weft_folder(compiler/partition USES compiler/ir)
weft_folder(compiler/partition/multigrid USES compiler/partition compiler/autodiff)
weft_folder(compiler/plan USES compiler/simplify)
weft_folder(compiler/codegen USES compiler/plan)
weft_folder(compiler/model/structure USES compiler/ir proto)
weft_folder(compiler/model/layers USES compiler/model/structure compiler/autodiff)
weft_folder(compiler/model/training USES compiler/model/layers)
weft_folder(compiler/model/inference USES compiler/model/layers)
weft_folder(compiler/model USES compiler/model/training compiler/loops compiler/partition compiler/codegen)
weft_library(core)

# Nothing refers to a lowering but its own registration, so an archive would drop it.
weft_folder(compiler/model/layers/lowerings USES compiler/model/layers)
set_property(GLOBAL PROPERTY WEFT_NEW_FOLDERS "")
target_link_libraries(weft_core INTERFACE $<TARGET_OBJECTS:weft_folder_compiler_model_layers_lowerings>)
add_dependencies(weft_core weft_folder_compiler_model_layers_lowerings)

# What builds, exports and launches models.
weft_folder(graph USES compiler/model/layers)
target_sources(weft_folder_graph PRIVATE ${builders})
add_dependencies(weft_folder_graph weft_builders)
weft_folder(modules USES graph)
weft_folder(frontend USES graph)
weft_folder(frontend/launcher USES proto/io compiler/model/layers LINKS yaml-cpp::yaml-cpp)
weft_folder(frontend/launcher/schedulers USES frontend/launcher)
weft_library(frontend weft_core)
target_include_directories(weft_frontend INTERFACE ${generated})

# What runs them.
set(parallelism MPI::MPI_CXX OpenMP::OpenMP_CXX)
weft_folder(runtime/comm USES compiler/ir LINKS ${parallelism} NO_PCH)
weft_folder(runtime/backends USES runtime/comm compiler/codegen
  LINKS ${parallelism} oneDNN hwy::hwy ZLIB::ZLIB ${CMAKE_DL_LIBS} NO_PCH)
weft_folder(runtime/backends/reference USES runtime/backends LINKS ${parallelism} NO_PCH)
set(cpu runtime/backends/cpu)
weft_folder(${cpu}/kernels USES runtime/backends LINKS ${parallelism} hwy::hwy sleef OPTIONS ${vectorize} NO_PCH)
weft_folder(${cpu}/nests USES ${cpu}/kernels LINKS ${parallelism} hwy::hwy xbyak OPTIONS ${vectorize} NO_PCH)
weft_folder(${cpu}/convolutions USES ${cpu}/kernels LINKS ${parallelism} OPTIONS ${vectorize} NO_PCH)
weft_folder(${cpu} USES ${cpu}/nests ${cpu}/convolutions
  LINKS ${parallelism} oneDNN fftw fftwf hwy::hwy_contrib OPTIONS ${vectorize} NO_PCH)
set(unrolled ${cpu}/kernels/microkernel.cc ${cpu}/kernels/channel_loops.cc)
set_source_files_properties(${unrolled} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
# Highway includes the first three again for each instruction set, and its header suits no file after it.
target_include_directories(weft_folder_runtime_backends_cpu_kernels PRIVATE ${cpu}/kernels)
set_source_files_properties(${unrolled} ${cpu}/kernels/vector_math.cc ${cpu}/nests/machine_loop.cc
  runtime/backends/versions.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(WEFT_HAS_CUDA)
  # None of these links the driver, so the build also runs on a machine without one.
  set(cuda ${parallelism} CUDA::cudart CUDA::cublasLt CUDA::cufft CUDA::nvrtc cuDNN NCCL)
  set(unused "without_cuda|cudnn_graphs")
  if(cudnn_frontend_INCLUDE_DIR)
    set(unused "without_.*")
  endif()
  weft_folder(runtime/backends/cuda/device USES runtime/backends LINKS ${cuda} EXCLUDE ${unused} NO_PCH)
  if(cudnn_frontend_INCLUDE_DIR)
    target_include_directories(weft_folder_runtime_backends_cuda_device SYSTEM PRIVATE ${cudnn_frontend_INCLUDE_DIR})
  endif()
  # It runs during set-up only, and its headers take minutes to optimize fully.
  set_source_files_properties(runtime/backends/cuda/device/cudnn_graphs.cc PROPERTIES COMPILE_OPTIONS -Og)
  weft_folder(runtime/backends/cuda/autotuning USES runtime/backends/cuda/device runtime/backends/cpu runtime/backends/reference LINKS ${cuda} NO_PCH)
  weft_folder(runtime/backends/cuda USES runtime/backends/cuda/autotuning LINKS ${cuda} NO_PCH)
else()
  weft_folder(runtime/backends/cuda/device USES runtime/backends EXCLUDE "[^w/][^/]*|without_cudnn_frontend" NO_PCH)
endif()

weft_folder(runtime/formats USES compiler/ir proto OPTIONS ${vectorize}
  LINKS weft_tensorboard HDF5::HDF5 JPEG::JPEG PNG::PNG libexif libzip nlohmann_json::nlohmann_json ZLIB::ZLIB)
weft_folder(runtime/formats/onnx USES compiler/ir LINKS onnx NO_PCH)
weft_folder(runtime/data USES runtime/formats OPTIONS ${vectorize})
weft_folder(runtime/data/csv USES runtime/data)
weft_folder(runtime/data/hdf5 USES runtime/data LINKS HDF5::HDF5 yaml-cpp::yaml-cpp)
weft_folder(runtime/data/images USES runtime/data OPTIONS ${vectorize})
weft_folder(runtime/data/merged USES runtime/data)
weft_folder(runtime/data/smiles USES runtime/data)
weft_folder(runtime/data/python USES runtime/data LINKS Threads::Threads)
weft_folder(runtime/lbfgs USES base OPTIONS ${vectorize} NO_PCH)
weft_folder(runtime/engine USES compiler/model compiler/model/inference runtime/backends runtime/formats runtime/formats/onnx
  runtime/lbfgs LINKS onnx)
weft_folder(runtime/training USES runtime/engine runtime/data LINKS Threads::Threads)
weft_folder(runtime/training/tournaments USES runtime/training)
weft_folder(runtime/training/checkpoints USES runtime/training/tournaments)
weft_folder(runtime/training/callbacks USES runtime/training/checkpoints runtime/data/python
  LINKS nlohmann_json::nlohmann_json)
weft_folder(runtime/training/loop USES runtime/training/callbacks)
# The importer spends its time on reading, and its many small templates are slow to optimize.
weft_folder(runtime/importer USES compiler/model runtime/backends/reference runtime/formats LINKS onnx OPTIONS -O1 NO_PCH)
weft_folder(runtime/importer/operators USES runtime/importer LINKS onnx OPTIONS -O1 NO_PCH)
weft_folder(runtime/importer/model USES runtime/importer/operators proto/io LINKS onnx OPTIONS -O1 NO_PCH)
add_dependencies(weft_folder_runtime_importer_model weft_builders) # Its public header names layers.
weft_library(runtime weft_core)
# Callbacks register themselves too.
target_link_libraries(weft_runtime INTERFACE $<TARGET_OBJECTS:weft_folder_runtime_training_callbacks>)

# The program. Its header-only libraries are slow to optimize. Not -O0, since the linker keeps the first copy of an
# inline function that it meets, and the compiler would then run on unoptimized containers.
weft_folder(runtime/cli/selftest USES runtime/engine frontend OPTIONS -O1 NO_PCH)
weft_library(selftest weft_runtime weft_frontend)
weft_folder(runtime/cli USES runtime/cli/selftest runtime/training/loop runtime/backends/cuda/device frontend/launcher
  LINKS CLI11::CLI11 MPI::MPI_CXX nlohmann_json::nlohmann_json OPTIONS -O1 EXCLUDE allocator NO_PCH)
target_compile_definitions(weft_folder_runtime_cli PRIVATE WEFT_VERSION="${PROJECT_VERSION}")
add_executable(weft)
add_executable(weft::weft ALIAS weft)
target_link_libraries(weft PRIVATE weft_folder_runtime_cli weft_selftest)
if(NOT WEFT_SANITIZE) # The sanitizers have an allocator of their own.
  target_sources(weft PRIVATE runtime/cli/allocator.cc)
  target_link_libraries(weft PRIVATE mimalloc)
endif()
# LBANN's launchers and users' scripts call the program by this name.
add_custom_command(TARGET weft POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_FILE_NAME:weft> $<TARGET_FILE_DIR:weft>/lbann VERBATIM)
