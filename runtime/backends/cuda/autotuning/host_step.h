#pragma once

#include "runtime/backends/cpu/operations.h"
#include "runtime/backends/cuda/autotuning/footprint.h"
#include "runtime/backends/cuda/device/context.h"

namespace weft::runtime {

// Runs a step of a GPU plan with the CPU backend's operations. It shares no code with the GPU's candidates, so it
// serves as their oracle and as the last fallback. Does not support loops, collectives or attention.
class HostStep {
 public:
  enum class Result {
    kValues,
    // As if no terms of a sum cancelled. Rounding errors are in proportion to this.
    kMagnitudes,
  };

  HostStep(const compiler::Step& step, const compiler::Plan& plan, int threads, Result result = Result::kValues);
  HostStep(const HostStep&) = delete;
  HostStep& operator=(const HostStep&) = delete;

  // In place, on images of the step's footprint in that iteration.
  void Run(const std::vector<Region>& regions, Images& images, int64_t iteration = 0);

 private:
  void Add(const compiler::Step& step, Result result);
  void AddProduct(compiler::Call call);
  void AddRowMajor(compiler::Call call);
  compiler::View NewTemporary(const ir::Type& type);
  void Store(int buffer, int64_t bytes);

  int threads_;
  std::vector<compiler::Step> steps_;
  Addresses addresses_;
  Images temporaries_;
  CpuScratch scratch_;
  std::vector<CpuOperation> operations_;
};

// Fetches what the step uses from the device, does it on the host, and sends the results back.
CudaOperation PrepareOnHost(const compiler::Step& step, const compiler::Plan& plan, const Addresses& addresses,
                            const CudaContext& context);

}  // namespace weft::runtime
