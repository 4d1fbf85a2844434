#pragma once

#include <functional>

#include "runtime/backends/cpu/scratch.h"
#include "runtime/backends/memory_backend.h"

namespace weft::runtime {

// A step that is ready to run, given the iteration of the loop that it is in.
using CpuOperation = std::function<void(int64_t iteration)>;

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

// The operations refer to their arguments, which must outlive them. They take turns in using `scratch`.
// Of a step that is neither a loop nor a collective, but may be within `loop`.
CpuOperation PrepareStep(const compiler::Step& step, const Addresses& addresses, CpuScratch& scratch,
                         const compiler::Loop* loop = nullptr);
CpuOperation PrepareNest(const compiler::Nest& nest, const Addresses& addresses);
// A right operand that a loop leaves alone is packed in the first iteration only.
CpuOperation PrepareProduct(const compiler::Call& call, const Addresses& addresses, CpuScratch& scratch,
                            bool keeps_rhs);
CpuOperation PrepareConvolution(const compiler::Call& call, const Addresses& addresses, CpuScratch& scratch);
// Empty for a product that weft's own kernels do at least as fast.
CpuOperation PrepareOnednnProduct(const compiler::Call& call, const Addresses& addresses, CpuScratch& scratch,
                                  bool keeps_rhs);
// For row-major tensors of bf16.
CpuOperation PrepareOnednnConvolution(const compiler::Call& call, const Addresses& addresses, CpuScratch& scratch);
CpuOperation PrepareAttention(const compiler::Call& call, const Addresses& addresses);
CpuOperation PrepareWindowOperation(const compiler::Call& call, const Addresses& addresses);
CpuOperation PrepareIndexingOperation(const compiler::Call& call, const Addresses& addresses);

// Less work than this is not worth waking other threads for.
inline constexpr int64_t kLeastParallelWork = 1 << 15;

}  // namespace weft::runtime
