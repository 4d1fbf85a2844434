#pragma once

// CUDA C++ that generated kernels start with. To run them on a CPU, supply the parts under `__CUDACC__`.
namespace weft::compiler {

extern const char* const kCommonPrelude;
extern const char* const kProductPrelude;
extern const char* const kStagingPrelude;
extern const char* const kBarrierPrelude;

}  // namespace weft::compiler
