#include "runtime/cli/selftest/model_cases.h"

namespace weft::selftest {
namespace {

Layer Samples(const Graph& graph, const std::vector<int64_t>& dims) {
  return Input(graph, DataField::kSamples, {.dims = dims});
}

Layer Classify(const Layer& x, int64_t classes) {
  const Layer shares = Softmax(FullyConnected(x, {.num_neurons = classes, .has_bias = true}));
  return CrossEntropy(shares,
                      Constant(x.graph(), {.value = 1.0 / static_cast<double>(classes), .num_neurons = {classes}}));
}

Layer MaskOf(const Graph& graph, AttentionShape::Mask kind, int64_t steps) {
  if (kind == AttentionShape::Mask::kCausal) return CausalMask(graph, steps);
  ValueInitializer band;
  for (int64_t entry = 0; entry < steps * steps; ++entry)
    band.values.push_back(std::abs(entry / steps - entry % steps) > 2 ? -1e9F : 0);
  const Weights weights = kind == AttentionShape::Mask::kTrained
                              ? Weights(graph, {.initializer = band})
                              : Weights(graph, {.initializer = band, .optimizer = NoOptimizer{}});
  return WeightsLayer(graph, {.dims = {steps, steps}, .weights = {weights}});
}

}  // namespace

Experiment Descending(const Layer& loss) { return Export({.objective = {loss}}, {}, Sgd{.learn_rate = 1}); }

ModelCase Perceptron(int64_t inputs, int64_t width, int64_t batch_size) {
  const Graph graph;
  Layer x = Samples(graph, {inputs});
  for (const bool transpose : {false, true})
    x = Tanh(FullyConnected(x, {.num_neurons = width, .has_bias = true, .transpose = transpose}));
  return {"perceptron " + std::to_string(width), Descending(Classify(x, 10)), {inputs}, batch_size};
}

// Each sample is its own graph's adjacency matrix, and the features of its nodes too.
ModelCase GraphNetwork(int64_t nodes, int64_t width, int64_t batch_size) {
  const Graph graph;
  const Layer adjacency = Samples(graph, {nodes, nodes});
  Layer x = adjacency;
  for (int layer = 0; layer < 2; ++layer)
    x = Tanh(Matmul(adjacency, ChannelwiseFullyConnected(x, {.output_channel_dims = {width}})) * 0.25);
  return {"graph network", Descending(Classify(x, 3)), {nodes, nodes}, batch_size};
}

ModelCase FewChannels() {
  const Graph graph;
  Layer x = Samples(graph, {2, 15, 14});
  x = Tanh(Convolution(x, {.out_channels = 5, .kernel_size = {3, 4}, .has_bias = true}));
  x = Convolution(x,
                  {.out_channels = 11, .kernel_size = {3, 2}, .stride = {2, 1}, .padding = {1, 2}, .dilation = {1, 2}});
  x = AveragePool(Tanh(x), {.window = {2, 2}, .stride = {2, 2}});
  return {"few channels", Descending(Classify(x, 4)), {2, 15, 14}, 7};
}

ModelCase DifferentialEquation() {
  const Graph graph;
  const Layer x = Samples(graph, {6});
  const Layer u = FullyConnected(
      Tanh(FullyConnected(Tanh(FullyConnected(x, {.num_neurons = 16})), {.num_neurons = 16})), {.num_neurons = 6});
  const Layer residual = Gradient(u, x) + Laplacian(u, x) - Laplacian(u, x, {.entries = {0, 1}});
  return {"differential equation", Descending(L2Norm2(residual) + Square(Divergence(u, x))), {6}, 24};
}

ModelCase ResidualNetwork(int64_t channels, int64_t side, int64_t batch_size, bool has_kinks) {
  const Graph graph;
  const auto convolve = [&](const Layer& x, int64_t size) {
    return BatchNormalization(Convolution(
        x,
        {.out_channels = channels, .kernel_size = {size, size}, .padding = {size / 2, size / 2}, .has_bias = false}));
  };
  const auto activate = [&](const Layer& x) { return has_kinks ? Relu(x) : Tanh(x); };
  Layer x = activate(convolve(Samples(graph, {9, 2 * side, 2 * side}), 1));
  x = has_kinks ? MaxPool(x, {.window = {3, 3}, .stride = {2, 2}, .padding = {1, 1}})
                : AveragePool(x, {.window = {2, 2}, .stride = {2, 2}});
  for (int block = 0; block < 2; ++block) x = activate(x + convolve(activate(convolve(x, 3)), 1));
  x = AveragePool(Concatenation({x, Tanh(convolve(x, 1))}),
                  {.window = {side / 2, side / 2}, .stride = {side / 2, side / 2}});
  return {"residual network", Descending(Classify(x, 6)), {9, 2 * side, 2 * side}, batch_size, has_kinks};
}

ModelCase LstmOverGru(int64_t steps, int64_t size, int64_t batch_size) {
  constexpr int64_t kInputs = 3;
  const Graph graph;
  SliceOptions rows;
  for (int64_t row = 0; row <= steps; ++row) rows.slice_points.push_back(row * kInputs);
  const GruCell gru(graph, {.size = size});
  const LstmCell lstm(graph, {.size = size});
  Layer below = gru.ZeroState();
  LstmState above = lstm.ZeroState();
  for (const Layer& x : Slice(Samples(graph, {steps * kInputs}), rows)) above = lstm(below = gru(x, below), above);
  return {"recurrent cells", Descending(Classify(above.output, 4)), {steps * kInputs}, batch_size};
}

ModelCase BiasedConvolutions() {
  const Graph graph;
  const auto convolve = [](const Layer& x, int64_t size, bool has_bias) {
    return Convolution(
        x, {.out_channels = 16, .kernel_size = {size, size}, .padding = {size / 2, size / 2}, .has_bias = has_bias});
  };
  Layer x = Relu(convolve(Samples(graph, {16, 8, 8}), 1, true));
  x = Relu(x + convolve(Relu(convolve(x, 3, true)), 1, true));
  x = AveragePool(Tanh(BatchNormalization(convolve(x, 1, false))), {.window = {4, 4}, .stride = {4, 4}});
  return {"biased convolutions", Descending(Classify(x, 4)), {16, 8, 8}, 20, /*has_kinks=*/true};
}

ModelCase LinearLayersOverRelu() {
  const Graph graph;
  Layer x = Relu(FullyConnected(Samples(graph, {7}), {.num_neurons = 64, .has_bias = true}));
  for (const bool transpose : {false, true})
    x = FullyConnected(x, {.num_neurons = 64, .has_bias = true, .transpose = transpose});
  return {"linear layers", Descending(Classify(x, 4)), {7}, 64, /*has_kinks=*/true};
}

// The products that lead to GELU and to its gradient are too deep for a generated kernel.
ModelCase DeepGelu() {
  constexpr int64_t kDepth = 4104;
  const Graph graph;
  const Layer x = Gelu(FullyConnected(Samples(graph, {kDepth}), {.num_neurons = 64, .has_bias = true}));
  return {"deep GELU", Descending(Classify(FullyConnected(x, {.num_neurons = kDepth}), 4)), {kDepth}, 64};
}

ModelCase TransformerBlock(const AttentionShape& shape) {
  constexpr int64_t kSteps = 12, kHeads = 2;
  const int64_t width = kHeads * shape.head_size;
  const Graph graph;
  const auto dense = [](const Layer& x, int64_t size) {
    return ChannelwiseFullyConnected(x, {.output_channel_dims = {size}});
  };
  const auto normalize = [](const Layer& x) { return LayerNorm(x, {.scale = true, .bias = true, .start_dim = -1}); };
  const MultiheadAttention attend(
      graph, {.embed_dim = width, .num_heads = kHeads, .self_attention = true, .dropout = shape.dropout});
  Layer x = dense(Samples(graph, {kSteps, 5}), width);
  x = x + attend(normalize(x), shape.mask == AttentionShape::Mask::kNone
                                   ? std::nullopt
                                   : std::optional(MaskOf(graph, shape.mask, kSteps)));
  x = x + dense(Gelu(dense(normalize(x), 2 * width)), width);
  return {"transformer block", Descending(Classify(normalize(x), 3)), {kSteps, 5}, 3};
}

}  // namespace weft::selftest
