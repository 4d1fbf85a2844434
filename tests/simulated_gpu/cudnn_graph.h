#pragma once

#include <functional>
#include <optional>

#include "tests/simulated_gpu/convolution.h"
#include "tests/simulated_gpu/cudnn_common.h"
#include "tests/simulated_gpu/cudnn_descriptor.h"

namespace weft::simulated_gpu {

// A tensor of an operation graph. It has no address until the graph runs, and a virtual one never has.
struct GraphTensor : Tensor {
  int64_t id;
  size_t alignment;
  bool is_virtual, is_by_value;

  explicit GraphTensor(const Descriptor& tensor);
};

// Where the tensors of one launch are. Scalars that are passed by value are copied at the call.
class VariantPack {
 public:
  VariantPack(const Descriptor& pack, const std::vector<GraphTensor>& tensors);

  // Throws a DeviceFault if the tensor is misaligned or leaves its allocation.
  Tensor Locate(const GraphTensor& tensor) const;

 private:
  std::map<int64_t, void*> addresses_;
  std::map<int64_t, int64_t> scalars_;
};

// One way to run a graph.
struct GraphEngine {
  std::string label;
  int64_t workspace_bytes = 0;
  size_t workspace_alignment = kCudnnWorkspaceAlignment;
  bool is_nondeterministic = false, compiles_at_run_time = false;
  bool is_declined = false;                                // The heuristics offer it, but no plan can be built from it.
  std::optional<cudnnBackendNumericalNote_t> transform{};  // FFT or Winograd.
};

struct OperationGraph {
  std::vector<GraphTensor> tensors;  // Those that need an address or a value.
  std::vector<GraphEngine> engines;
  uint64_t identity = 0;
  std::function<void(const VariantPack& pack, int engine, bool is_wrong)> run;
};

// A convolution, or one of its gradients, among the operations of a graph.
struct GraphConvolution {
  GraphTensor x, w, y;
  Convolution unplaced;

  // Throws a CudnnFailure if its shapes or types do not match.
  explicit GraphConvolution(const Descriptor& operation);
  const GraphTensor& output() const;
};

bool IsConvolutionOperation(const Descriptor& operation);
OperationGraph ConvolutionGraph(const Descriptor& operation);
// Of a convolution and the operations that follow it.
OperationGraph FusionGraph(std::span<const std::shared_ptr<const Descriptor>> operations);
// Of the parts into which cudnn-frontend splits attention or its gradient.
OperationGraph AttentionGraph(std::span<const std::shared_ptr<const Descriptor>> operations);

}  // namespace weft::simulated_gpu
