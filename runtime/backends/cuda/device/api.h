#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <memory>

#include "runtime/backends/devices.h"
#include "runtime/backends/memory_backend.h"

namespace weft::runtime {

void CheckCuda(cudaError_t status);

class OutOfGpuMemory : public Error {
 public:
  explicit OutOfGpuMemory(const Error& error) : Error(error) {}
};

template <auto kDestroy>
struct Destroy {
  void operator()(auto* handle) const {
    if (!IsGpuAbandoned()) kDestroy(handle);
  }
};

// Owns one of the libraries' opaque pointers.
template <class Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<kDestroy>>;

// Calls a function that returns a new handle through its first argument.
template <class Owner>
Owner Create(auto check, auto create, auto... arguments) {
  typename Owner::pointer handle = nullptr;
  check(create(&handle, arguments...));
  return Owner(handle);
}

using Stream = Owned<cudaStream_t, cudaStreamDestroy>;
using Event = Owned<cudaEvent_t, cudaEventDestroy>;
using GraphExec = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

Stream NewStream();
Event NewEvent(unsigned flags = cudaEventDisableTiming);
std::shared_ptr<std::byte> AllocateOnDevice(int64_t bytes);
// Allocates pinned host memory, which the GPU can access directly.
std::shared_ptr<std::byte> AllocatePinned(int64_t bytes);
// Copies between any host or device addresses after the stream's pending work, and waits for the copy.
void CopyAndWait(void* to, const void* from, int64_t bytes, cudaStream_t stream);

// Records what `enqueue` puts on the stream, instead of running it.
GraphExec Capture(cudaStream_t stream, absl::FunctionRef<void()> enqueue);
// During stream capture: the graph nodes that the next node will depend on.
std::vector<cudaGraphNode_t> LastNodes(cudaStream_t stream);
void SetLastNodes(cudaStream_t stream, std::vector<cudaGraphNode_t> nodes);

// The address of a 1 or a 0 of this type, which is how the libraries take alpha and beta.
const void* ScalingFactor(ir::DType dtype, bool is_one);

// Enqueues a step, given the iteration of the loop that it is in. It refers to its step and addresses.
using CudaOperation = std::function<void(int64_t iteration)>;

}  // namespace weft::runtime
