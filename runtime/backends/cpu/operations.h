#pragma once

#include "runtime/backends/cpu/kernels/operation.h"
#include "runtime/backends/cpu/kernels/scratch.h"
#include "runtime/backends/memory_backend.h"

namespace weft::runtime {

// While it lives, operations are prepared for and run on exactly so many threads, since oneDNN waits for ever for a
// thread that it was promised.
class ThreadCount {
 public:
  explicit ThreadCount(int threads);
  ThreadCount(const ThreadCount&) = delete;
  ThreadCount& operator=(const ThreadCount&) = delete;
  ~ThreadCount();

 private:
  int previous_, was_dynamic_;
};

// The operations take turns in using `scratch`.
// Of a step that is neither a loop nor a collective, but may be within `loop`.
CpuOperation PrepareStep(const compiler::Step& step, const Addresses& addresses, CpuScratch& scratch,
                         const compiler::Loop* loop = nullptr);
// A right operand that a loop leaves alone is packed in the first iteration only.
CpuOperation PrepareProduct(const compiler::Call& call, const Addresses& addresses, ScratchSpace scratch,
                            bool keeps_rhs);
// A product or a convolution of bf16, by way of f32.
CpuOperation PrepareWidened(const compiler::Call& call, const Addresses& addresses, ScratchSpace scratch);
bool HasInstructionsForBf16();
// Empty for a product that weft's own kernels do at least as fast.
CpuOperation PrepareOnednnProduct(const compiler::Call& call, const Addresses& addresses, ScratchSpace scratch,
                                  bool keeps_rhs);
// For row-major tensors of bf16, on a processor with instructions for it.
CpuOperation PrepareOnednnConvolution(const compiler::Call& call, const Addresses& addresses, ScratchSpace scratch);
CpuOperation PrepareInverse(const compiler::Call& call, const Addresses& addresses);
CpuOperation PrepareAttention(const compiler::Call& call, const Addresses& addresses);
CpuOperation PrepareFft(const compiler::Call& call, const Addresses& addresses);
CpuOperation PrepareWindowOperation(const compiler::Call& call, const Addresses& addresses);
CpuOperation PrepareIndexingOperation(const compiler::Call& call, const Addresses& addresses);

}  // namespace weft::runtime
