# Fails if PROGRAM imports a call of NVIDIA's libraries that LIBRARY lacks, since the real one would then be called.
# Usage: cmake -DNM=nm -DPROGRAM=... -DLIBRARY=... -P check_symbols.cmake
function(list_gpu_symbols result file which)
  execute_process(COMMAND ${NM} --dynamic ${which} ${file} OUTPUT_VARIABLE table COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL " (cuda|nvrtc|cublasLt|cudnn|cufft|nccl)[A-Za-z0-9_]+" names "${table}")
  if(NOT names)
    message(FATAL_ERROR "`${NM} ${which}` lists no call of NVIDIA's libraries in ${file}")
  endif()
  set(${result} ${names} PARENT_SCOPE)
endfunction()

list_gpu_symbols(missing ${PROGRAM} --undefined-only)
list_gpu_symbols(defined ${LIBRARY} --defined-only)
list(REMOVE_ITEM missing ${defined})
if(missing)
  message(FATAL_ERROR "${PROGRAM} imports calls that the simulated GPU lacks:" ${missing})
endif()
