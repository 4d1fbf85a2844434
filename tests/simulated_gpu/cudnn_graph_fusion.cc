// A convolution with further operations, as the "generic runtime fusion engines" of cuDNN's developer guide take it.
// The guide lists three support surfaces, and a graph has engines if it lies within one of them.

#include <set>

#include "tests/simulated_gpu/cudnn_interpreter.h"
#include "tests/simulated_gpu/hash.h"
#include "tests/simulated_gpu/settings.h"

namespace weft::simulated_gpu {
namespace {

bool IsPackedChannelsLast(const Tensor& tensor) {
  int64_t span = tensor.dims[1];
  bool is_packed = span == 1 || tensor.strides[1] == 1;
  for (size_t axis = tensor.dims.size(); axis-- > 0;) {
    if (axis == 1) continue;
    is_packed &= tensor.dims[axis] == 1 || tensor.strides[axis] == span;
    span *= tensor.dims[axis];
  }
  return is_packed;
}

// The operations after the convolution, and what the support surfaces ask about them.
class FusionPattern {
 public:
  FusionPattern(const GraphConvolution& convolution, std::span<const std::shared_ptr<const Descriptor>> all)
      : convolution_(convolution.unplaced), whole_(convolution.output().dims) {
    for (const auto& operation : all) {
      if (IsConvolutionOperation(*operation)) continue;
      if (operation->type == CUDNN_BACKEND_OPERATION_GEN_STATS_DESCRIPTOR) {
        std::ranges::move(ReadStatistics(*operation), std::back_inserter(statistics_));
      } else if (operation->type == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR) {
        reductions_.push_back(ReadGraphOperation(*operation));
      } else {
        ExpectOfCaller(operation->type == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR,
                       "such an operation is not simulated beside a convolution");
        pointwise_.push_back(ReadGraphOperation(*operation));
      }
    }
    computed_.insert(convolution.output().id);
    for (const GraphOperation& operation : pointwise_) computed_.insert(operation.output.id);
  }

  std::vector<GraphOperation> Operations() const {
    std::vector<GraphOperation> operations = pointwise_;
    operations.insert(operations.end(), reductions_.begin(), reductions_.end());
    operations.insert(operations.end(), statistics_.begin(), statistics_.end());
    return operations;
  }

  bool HasSums() const { return !reductions_.empty() || !statistics_.empty(); }

  bool IsSupported() const {
    if (!IsWellFormed()) return false;
    const bool is_forward = convolution_.result == Convolution::Result::kOutput, is_grouped = convolution_.groups() > 1;
    const bool is_strided = std::ranges::max(convolution_.strides) > 1;
    const bool suits_80_and_90 = statistics_.empty() && (!is_grouped || (is_forward && reductions_.empty()));
    const bool in_90 = Architecture() >= 90 && suits_80_and_90 && (is_forward || !is_strided) && IsAlignedTo(16);
    const bool in_80 = Architecture() >= 80 && Architecture() <= 90 && suits_80_and_90 && is_forward;
    const bool in_70 = Architecture() <= 90 && !is_grouped && IsAlignedTo(4);
    return in_90 || in_80 || in_70;
  }

 private:
  // Of the channels of a group, in both of the convolution's inputs.
  bool IsAlignedTo(int64_t bytes) const {
    const auto is_aligned = [&](int64_t channels) {
      return channels * static_cast<int64_t>(SizeOf(convolution_.w.type)) % bytes == 0;
    };
    return is_aligned(convolution_.w.dims[1]) && (convolution_.result == Convolution::Result::kOutput ||
                                                  is_aligned(convolution_.w.dims[0] / convolution_.groups()));
  }

  Dims PerChannel() const {
    Dims dims(whole_.size(), 1);
    dims[1] = whole_[1];
    return dims;
  }

  // One number, one for each channel, or one for each pixel.
  bool IsSmaller(const Tensor& tensor) const {
    Dims per_pixel = whole_;
    per_pixel[1] = 1;
    return tensor.dims == Dims(whole_.size(), 1) || tensor.dims == PerChannel() || tensor.dims == per_pixel;
  }

  // What all three surfaces ask.
  bool IsWellFormed() const {
    const auto continues = [&](const GraphOperation& operation) {
      const auto fits = [&](const Tensor& tensor) {
        return (tensor.dims == whole_ || IsSmaller(tensor)) && IsPackedChannelsLast(tensor);
      };
      return !operation.inputs.empty() && computed_.contains(operation.inputs[0].id) &&
             std::ranges::all_of(operation.inputs, fits) && fits(operation.output);
    };
    const auto keeps_shape = [&](const GraphOperation& operation) { return operation.output.dims == whole_; };
    const auto is_exit = [&](const GraphOperation& operation) {
      return !operation.output.is_virtual && operation.output.type == Type::kF32 && IsSmaller(operation.output);
    };
    const auto suits_statistics = [&](const GraphOperation& operation) {
      const Type type = operation.inputs[0].type;
      return is_exit(operation) && operation.output.dims == PerChannel() &&
             (type == Type::kF16 || (type == Type::kF32 && Architecture() >= 80));
    };
    return std::ranges::all_of(std::array{convolution_.x, convolution_.w, convolution_.y}, IsPackedChannelsLast) &&
           std::ranges::all_of(Operations(), continues) && std::ranges::all_of(pointwise_, keeps_shape) &&
           reductions_.size() <= 1 && std::ranges::all_of(reductions_, is_exit) &&
           std::ranges::all_of(statistics_, suits_statistics);
  }

  Convolution convolution_;
  Dims whole_;
  std::vector<GraphOperation> pointwise_, reductions_, statistics_;
  std::set<int64_t> computed_;  // The ids of the convolution's result and of the pointwise ones.
};

GraphOperation OperationOf(const GraphConvolution& convolution) {
  const bool is_forward = convolution.unplaced.result == Convolution::Result::kOutput;
  const auto compute = [is_forward, unplaced = convolution.unplaced](GraphOperation::Inputs inputs) {
    const auto dense = [](const DenseArray& array) {
      return Tensor{Type::kF32, array.dims, RowMajorStrides(array.dims)}.At(array.values.data());
    };
    Convolution placed = unplaced;
    (is_forward ? placed.x : placed.y) = dense(*inputs[0]);
    placed.w = dense(*inputs[1]);
    return placed.Sums({.uses_tf32 = true});
  };
  return {{is_forward ? convolution.x : convolution.y, convolution.w}, convolution.output(), compute};
}

}  // namespace

OperationGraph FusionGraph(std::span<const std::shared_ptr<const Descriptor>> operations) {
  const auto is_convolution = [](const auto& operation) { return IsConvolutionOperation(*operation); };
  ExpectOfCaller(std::ranges::count_if(operations, is_convolution) == 1, "a graph has several convolutions");
  const GraphConvolution convolution(**std::ranges::find_if(operations, is_convolution));
  const Convolution& unplaced = convolution.unplaced;
  ExpectOfCaller(unplaced.result != Convolution::Result::kFilterGradient && unplaced.alpha == 1 && unplaced.beta == 0 &&
                     Architecture() >= 80,
                 "fusions are simulated only from sm_80 on, without factors, and not for a filter's gradient");
  const GraphOperation first = OperationOf(convolution);
  ExpectOfCaller(!first.inputs[0].is_virtual && !first.inputs[1].is_virtual,
                 "operations before a convolution are not simulated");

  const FusionPattern pattern(convolution, operations);
  std::vector<GraphOperation> all = pattern.Operations();
  all.push_back(first);
  const auto interpreter = std::make_shared<GraphInterpreter>(std::move(all));
  OperationGraph graph = {
      interpreter->TensorsInMemory(),
      {},
      Hash(unplaced.Identity(), operations.size()),
      [interpreter](const VariantPack& pack, int /*engine*/, bool is_wrong) { interpreter->Run(pack, is_wrong); }};
  if (!pattern.IsSupported()) return graph;
  for (int engine = 0; engine < 4; ++engine) {
    graph.engines.push_back({.label = "cudnn graph epilogue engine " + std::to_string(engine),
                             .workspace_bytes = engine == 2 ? 4096 : 0,
                             .is_nondeterministic = pattern.HasSums(),
                             .compiles_at_run_time = true,
                             .is_declined = engine == 0});
  }
  return graph;
}

}  // namespace weft::simulated_gpu
