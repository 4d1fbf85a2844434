#include "runtime/backends/cuda/device/api.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <array>

namespace weft::runtime {

namespace {

constexpr std::array kKernelFaults = {
    cudaErrorIllegalAddress,      cudaErrorIllegalInstruction, cudaErrorMisalignedAddress,
    cudaErrorInvalidAddressSpace, cudaErrorHardwareStackError, cudaErrorInvalidPc,
    cudaErrorLaunchFailure,       cudaErrorLaunchTimeout,      cudaErrorAssert};

// CUDA 13 gave the plain names to the forms that take data for each edge.
#if CUDART_VERSION >= 13000
constexpr auto kGetCaptureInfo = cudaStreamGetCaptureInfo;
constexpr auto kUpdateCaptureDependencies = cudaStreamUpdateCaptureDependencies;
#else
constexpr auto kGetCaptureInfo = cudaStreamGetCaptureInfo_v3;
constexpr auto kUpdateCaptureDependencies = cudaStreamUpdateCaptureDependencies_v2;
#endif

}  // namespace

void CheckCuda(cudaError_t status) {
  if (status == cudaSuccess) return;
  // A kernel fault is reported by a later call, and leaves the GPU unusable.
  const bool is_fault = std::ranges::count(kKernelFaults, status) > 0;
  if (is_fault) AbandonGpu();
  throw Error({}, absl::StrCat("CUDA failed: ", cudaGetErrorString(status)))
      .Hint(is_fault ? "with CUDA_LAUNCH_BLOCKING=1, weft names the kernel and its layers, and leaves it out next time"
                     : "");
}

Stream NewStream() { return Create<Stream>(CheckCuda, cudaStreamCreateWithFlags, cudaStreamNonBlocking); }

Event NewEvent(unsigned flags) { return Create<Event>(CheckCuda, cudaEventCreateWithFlags, flags); }

std::shared_ptr<std::byte> AllocateOnDevice(int64_t bytes) {
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    throw OutOfGpuMemory(
        Error({}, absl::StrFormat("the GPU has no room for another %.1f MiB", static_cast<double>(bytes) / (1 << 20)))
            .Hint("`weft check` shows what the model needs; a smaller mini-batch needs less"));
  }
  CheckCuda(status);
  return {static_cast<std::byte*>(memory), Destroy<cudaFree>()};
}

std::shared_ptr<std::byte> AllocatePinned(int64_t bytes) {
  void* memory = nullptr;
  CheckCuda(cudaMallocHost(&memory, bytes));
  return {static_cast<std::byte*>(memory), Destroy<cudaFreeHost>()};
}

void CopyAndWait(void* to, const void* from, int64_t bytes, cudaStream_t stream) {
  if (bytes > 0) CheckCuda(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream));
  CheckCuda(cudaStreamSynchronize(stream));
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

std::vector<cudaGraphNode_t> LastNodes(cudaStream_t stream) {
  cudaStreamCaptureStatus status{};
  const cudaGraphNode_t* nodes = nullptr;
  const cudaGraphEdgeData* edges = nullptr;
  size_t count = 0;
  CheckCuda(kGetCaptureInfo(stream, &status, nullptr, nullptr, &nodes, &edges, &count));
  return {nodes, nodes + count};
}

void SetLastNodes(cudaStream_t stream, std::vector<cudaGraphNode_t> nodes) {
  std::ranges::sort(nodes);
  nodes.erase(std::ranges::unique(nodes).begin(), nodes.end());
  CheckCuda(kUpdateCaptureDependencies(stream, nodes.data(), nullptr, nodes.size(), cudaStreamSetCaptureDependencies));
}

const void* ScalingFactor(ir::DType dtype, bool is_one) {
  static constexpr std::array<float, 2> kSingles = {0, 1};
  static constexpr std::array<double, 2> kDoubles = {0, 1};
  if (dtype == ir::DType::kF64) return &kDoubles[is_one ? 1 : 0];
  return &kSingles[is_one ? 1 : 0];
}

}  // namespace weft::runtime
