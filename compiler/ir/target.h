#pragma once

#include "weft/precision.h"

namespace weft::compiler {

enum class Backend { kReference, kCpu, kCuda };

// A described machine; compiling needs no real one.
struct Target {
  Backend backend = Backend::kCpu;
  int compute_capability = 90;  // sm_90.
  Precision precision = Precision::kFp32;
  int multiprocessors = 132;  // An H100's.
  bool has_fused_attention = true;
  int threads = 1;  // Of a CPU.

  bool IsCuda() const { return backend == Backend::kCuda; }
  bool UsesTensorCores() const { return IsCuda() && precision != Precision::kFp32 && compute_capability >= 80; }
  // cuBLAS's known issue 5807900: on these GPUs, products that run at the same time can give wrong results.
  bool MustSerializeProducts() const { return IsCuda() && compute_capability >= 100 && compute_capability < 120; }
  // Its known issue 6040940: on these it reads out of bounds where the matrices of a batch repeat or overlap.
  bool NeedsDisjointBatches() const { return IsCuda() && compute_capability / 10 == 12; }
};

// Throws `Error` if the target's GPU lacks its precision.
void CheckPrecision(const Target& target);

}  // namespace weft::compiler
