// A graph of one convolution.

#include "tests/simulated_gpu/cudnn_graph.h"
#include "tests/simulated_gpu/settings.h"

namespace weft::simulated_gpu {
namespace {

// Each direction has its own names for the same attributes.
struct ConvolutionDirection {
  cudnnBackendDescriptorType_t operation;
  Convolution::Result result;
  Descriptor::Name x, w, y, geometry, alpha, beta;
};

constexpr std::array<ConvolutionDirection, 3> kConvolutionDirections = {{
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, Convolution::Result::kOutput,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, Convolution::Result::kInputGradient,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR, Convolution::Result::kFilterGradient,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
}};

const ConvolutionDirection* DirectionOf(const Descriptor& operation) {
  for (const ConvolutionDirection& direction : kConvolutionDirections) {
    if (direction.operation == operation.type) return &direction;
  }
  return nullptr;
}

// One of each kind that a caller has to deal with.
std::vector<GraphEngine> EnginesFor(const Convolution& convolution) {
  if (convolution.x.type == Type::kBf16 && Architecture() < 80) return {};
  std::vector<GraphEngine> engines(6);
  for (size_t i = 0; i < engines.size(); ++i) engines[i].label = "cudnn graph convolution engine " + std::to_string(i);
  engines[1].is_nondeterministic = true;
  engines[2].is_declined = true;
  engines[3].compiles_at_run_time = true;
  engines[4].workspace_bytes = static_cast<int64_t>(convolution.x.SpanInBytes());
  for (const auto transform : {CUDNN_NUMERICAL_NOTE_FFT, CUDNN_NUMERICAL_NOTE_WINOGRAD})
    engines.insert(engines.begin(), {.label = "cudnn graph transformed convolution", .transform = transform});
  return engines;
}

}  // namespace

bool IsConvolutionOperation(const Descriptor& operation) { return DirectionOf(operation) != nullptr; }

GraphConvolution::GraphConvolution(const Descriptor& operation)
    : x(operation.Part(DirectionOf(operation)->x)),
      w(operation.Part(DirectionOf(operation)->w)),
      y(operation.Part(DirectionOf(operation)->y)) {
  const ConvolutionDirection& names = *DirectionOf(operation);
  const Descriptor& geometry = operation.Part(names.geometry);
  unplaced = {names.result,
              x.At(nullptr),
              w.At(nullptr),
              y.At(nullptr),
              geometry.At(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS).words,
              geometry.At(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS).words,
              geometry.At(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES).words,
              geometry.At(CUDNN_ATTR_CONVOLUTION_DILATIONS).words,
              operation.Real(names.alpha, 1),
              operation.Real(names.beta, 0)};
  // A result that never goes to memory may have a type of its own.
  if (output().is_virtual) (names.result == Convolution::Result::kOutput ? unplaced.y : unplaced.x).type = w.type;
  if (const std::optional<std::string> problem = unplaced.Problem())
    throw CudnnFailure{CUDNN_STATUS_BAD_PARAM, "a graph's convolution: " + *problem};
  ExpectOfCaller(geometry.Value<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION,
                 "only cross-correlation is simulated");
}

const GraphTensor& GraphConvolution::output() const {
  using enum Convolution::Result;
  return unplaced.result == kOutput ? y : (unplaced.result == kInputGradient ? x : w);
}

OperationGraph ConvolutionGraph(const Descriptor& operation) {
  const GraphConvolution lone(operation);
  ExpectOfCaller(!lone.x.is_virtual && !lone.w.is_virtual && !lone.y.is_virtual,
                 "a lone convolution has a virtual tensor");

  const bool uses_tf32 = lone.x.type == Type::kF32 && Architecture() >= 80;
  const auto run = [=](const VariantPack& pack, int engine, bool is_wrong) {
    Convolution convolution = lone.unplaced;
    convolution.x = pack.Locate(lone.x);
    convolution.w = pack.Locate(lone.w);
    convolution.y = pack.Locate(lone.y);
    convolution.Run({uses_tf32, engine}, is_wrong);
  };
  return {{lone.x, lone.w, lone.y}, EnginesFor(lone.unplaced), lone.unplaced.Identity(), run};
}

}  // namespace weft::simulated_gpu
