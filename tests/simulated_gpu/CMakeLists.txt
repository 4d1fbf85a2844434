# Stand-ins for cudart, NVRTC, cuBLASLt, cuDNN, cuFFT and NCCL, which scripts/with-simulated-gpu preloads.
if(NOT WEFT_HAS_CUDA)
  return()
endif()

# The library carries the text that it puts before each kernel.
file(READ kernel_interface.h kernel_interface)
file(READ cuda_on_host.inc cuda_on_host)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS kernel_interface.h cuda_on_host.inc)
configure_file(build.h.in ${PROJECT_BINARY_DIR}/generated/simulated_gpu/simulated_gpu_build.h @ONLY)

add_library(weft_simulated_gpu SHARED
  device.cc graphs.cc launch.cc memory.cc settings.cc status.cc streams.cc
  fiber.cc host_compiler.cc kernels.cc nvrtc.cc scheduler.cc traps.cc wrong_results.cc
  convolution.cc cublas.cc cublas_epilogue.cc cudnn_common.cc cudnn_plain.cc tensor.cc
  cudnn_backend.cc cudnn_descriptor.cc cudnn_frontend_imports.cc cudnn_graph.cc cudnn_graph_attention.cc
  cudnn_graph_convolution.cc cudnn_graph_fusion.cc cudnn_interpreter.cc cudnn_operations.cc
  cufft.cc cusolver.cc
  collective.cc mesh.cc nccl.cc)
target_include_directories(weft_simulated_gpu PRIVATE ${PROJECT_SOURCE_DIR})
weft_warnings(weft_simulated_gpu)
target_include_directories(weft_simulated_gpu SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/generated/simulated_gpu
  ${CUDAToolkit_INCLUDE_DIRS} ${cuDNN_INCLUDE_DIR} ${NCCL_INCLUDE_DIR})
target_link_libraries(weft_simulated_gpu PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# It is preloaded into shells and mpiexec too, which have no sanitizer's runtime. A fortified siglongjmp would refuse to
# leave a fiber's stack.
target_compile_options(weft_simulated_gpu PRIVATE -O2 -fno-sanitize=all -U_FORTIFY_SOURCE -ffp-contract=off
  -fno-semantic-interposition)
target_link_options(weft_simulated_gpu PRIVATE -fno-sanitize=all
  LINKER:--no-undefined,-soname=libcuda.so.1,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(weft_simulated_gpu PROPERTIES NO_SONAME ON LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  UNITY_BUILD_BATCH_SIZE 0 LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

add_test(NAME simulated_gpu_symbols COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DPROGRAM=$<TARGET_FILE:weft>
  -DLIBRARY=$<TARGET_FILE:weft_simulated_gpu> -P ${CMAKE_CURRENT_SOURCE_DIR}/check_symbols.cmake)
