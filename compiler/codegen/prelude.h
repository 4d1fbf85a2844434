#pragma once

// CUDA C++ that generated kernels start with. What stands under `__CUDACC__` is what a host must supply to run them.
namespace weft::compiler {

extern const char* const kCommonPrelude;
extern const char* const kProductPrelude;
extern const char* const kBarrierPrelude;

}  // namespace weft::compiler
