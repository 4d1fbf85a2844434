#include "runtime/backends/cuda/api.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <array>

namespace weft::runtime {

void CheckCuda(cudaError_t status) {
  if (status != cudaSuccess) throw Error({}, absl::StrCat("CUDA failed: ", cudaGetErrorString(status)));
}

Stream NewStream() { return Create<Stream>(CheckCuda, cudaStreamCreateWithFlags, cudaStreamNonBlocking); }

Event NewEvent(unsigned flags) { return Create<Event>(CheckCuda, cudaEventCreateWithFlags, flags); }

std::shared_ptr<std::byte> AllocateOnDevice(int64_t bytes) {
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    throw Error({}, absl::StrFormat("the GPU has no room for another %.1f MiB", static_cast<double>(bytes) / (1 << 20)))
        .Hint("`weft check` shows what the model needs; a smaller mini-batch needs less");
  }
  CheckCuda(status);
  return {static_cast<std::byte*>(memory), Destroy<cudaFree>()};
}

GraphExec Capture(cudaStream_t stream, absl::FunctionRef<void()> enqueue) {
  using Graph = Owned<cudaGraph_t, cudaGraphDestroy>;
  const auto end_capture = [&](cudaGraph_t* graph) { return cudaStreamEndCapture(stream, graph); };
  CheckCuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
  try {
    enqueue();
  } catch (...) {
    Create<Graph>([](cudaError_t) {}, end_capture);
    throw;
  }
  const auto graph = Create<Graph>(CheckCuda, end_capture);
  return Create<GraphExec>(CheckCuda, cudaGraphInstantiate, graph.get(), 0);
}

const void* ScalingFactor(ir::DType dtype, bool is_one) {
  static constexpr std::array<float, 2> kSingles = {0, 1};
  static constexpr std::array<double, 2> kDoubles = {0, 1};
  if (dtype == ir::DType::kF64) return &kDoubles[is_one ? 1 : 0];
  return &kSingles[is_one ? 1 : 0];
}

}  // namespace weft::runtime
