#include "runtime/backends/cuda/api.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <array>
#include <limits>

#include "compiler/ir/text.h"

namespace weft::runtime {
namespace {

// Replayed as a graph, because launching short kernels one by one would time the host.
float Milliseconds(cudaStream_t stream, absl::FunctionRef<void()> enqueue) {
  constexpr int kRepeats = 4, kTrials = 3;
  const GraphExec graph = Capture(stream, [&] {
    for (int i = 0; i < kRepeats; ++i) enqueue();
  });
  const Event start = NewEvent(cudaEventDefault), stop = NewEvent(cudaEventDefault);
  float best = std::numeric_limits<float>::infinity();
  for (int trial = 0; trial < kTrials; ++trial) {
    CheckCuda(cudaEventRecord(start.get(), stream));
    CheckCuda(cudaGraphLaunch(graph.get(), stream));
    CheckCuda(cudaEventRecord(stop.get(), stream));
    CheckCuda(cudaEventSynchronize(stop.get()));
    float elapsed = 0;
    CheckCuda(cudaEventElapsedTime(&elapsed, start.get(), stop.get()));
    best = std::min(best, elapsed);
  }
  return best;
}

}  // namespace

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

std::optional<size_t> ChooseAlgorithm(cudaStream_t stream, size_t count, bool by_timing,
                                      absl::FunctionRef<bool(size_t)> enqueue) {
  std::optional<size_t> fastest;
  float best = std::numeric_limits<float>::infinity();
  for (size_t way = 0; way < count; ++way) {
    if (!enqueue(way)) continue;  // This first run also loads its kernels, which a capture must not.
    if (!by_timing) return way;
    if (const float time = Milliseconds(stream, [&] { enqueue(way); }); time < best) {
      best = time;
      fastest = way;
    }
  }
  return fastest;
}

std::string TuningKey(const compiler::Call& call) {
  std::string key = absl::StrCat(static_cast<int>(call.opcode), ir::ToText(call.attributes));
  for (const compiler::View& view : ir::Joined(call.operands, call.results)) {
    absl::StrAppend(&key, " ", ir::ToString(ir::Type{view.dtype, view.dims}), ir::ToString(view.strides),
                    view.Alignment());
  }
  return key;
}

const void* ScalingFactor(ir::DType dtype, bool is_one) {
  static constexpr std::array<float, 2> kSingles = {0, 1};
  static constexpr std::array<double, 2> kDoubles = {0, 1};
  if (dtype == ir::DType::kF64) return &kDoubles[is_one ? 1 : 0];
  return &kSingles[is_one ? 1 : 0];
}

}  // namespace weft::runtime
