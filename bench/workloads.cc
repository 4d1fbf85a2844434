// Writes the speed workloads, each as DIR/NAME/experiment.prototext. torch_models.py has the same models.

#include <weft/weft.h>

#include <array>
#include <iostream>

using namespace weft;

namespace {

using Dims = std::vector<int64_t>;

constexpr int64_t kSteps = 128;
const Sgd kSgd = {.learn_rate = 0.01, .momentum = 0.9};
const Adam kAdam = {.learn_rate = 0.001};

Layer Dense(Layer x, int64_t size) { return FullyConnected(x, {.num_neurons = size}); }

Layer Mlp(Layer x) { return Relu(Dense(Relu(Dense(x, 1024)), 1024)); }

Layer LeNet(Layer x) {
  for (const int64_t channels : {6, 16})
    x = MaxPool(Relu(Convolution(x, {.out_channels = channels, .kernel_size = {5}})), {.window = {2}});
  return Relu(Dense(Relu(Dense(x, 120)), 84));
}

std::vector<Layer> Steps(Layer sequence) {
  SliceOptions rows;
  for (int64_t row = 0; row <= kSteps; ++row) rows.slice_points.push_back(row);
  std::vector<Layer> steps = Slice(sequence, rows);
  for (Layer& step : steps) step = Reshape(step, {.dims = {-1}});
  return steps;
}

Layer UnrolledLstm(Layer sequence) {
  const LstmCell cell(sequence.graph(), {.size = 256});
  LstmState state = cell.ZeroState();
  for (const Layer& x : Steps(sequence)) state = cell(x, state);
  return state.output;
}

Layer UnrolledGru(Layer sequence) {
  const GruCell cell(sequence.graph(), {.size = 256});
  Layer state = cell.ZeroState();
  for (const Layer& x : Steps(sequence)) state = cell(x, state);
  return state;
}

Layer Normalized(Layer x, int64_t channels, int64_t size, int64_t stride = 1, int64_t groups = 1) {
  return BatchNormalization(Convolution(x, {.out_channels = channels,
                                            .kernel_size = {size},
                                            .stride = {stride},
                                            .padding = {size / 2},
                                            .groups = groups,
                                            .has_bias = false}));
}

Layer ResNet50(Layer x) {
  x = MaxPool(Relu(Normalized(x, 64, 7, 2)), {.window = {3}, .stride = {2}, .padding = {1}});
  for (const auto& [width, blocks] : {std::pair<int64_t, int>(64, 3), {128, 4}, {256, 6}, {512, 3}}) {
    for (int block = 0; block < blocks; ++block) {
      const int64_t stride = block == 0 && width > 64 ? 2 : 1;
      const Layer change = Normalized(Relu(Normalized(Relu(Normalized(x, width, 1)), width, 3, stride)), 4 * width, 1);
      x = Relu(change + (block == 0 ? Normalized(x, 4 * width, 1, stride) : x));
    }
  }
  return ChannelwiseMean(x);
}

Layer UNet(Layer x) {
  const auto twice = [](Layer y, int64_t channels) {
    return Relu(Normalized(Relu(Normalized(y, channels, 3)), channels, 3));
  };
  const auto up = [&](Layer y, Layer skipped, int64_t channels) {
    return twice(
        Concatenation({Deconvolution(y, {.out_channels = channels, .kernel_size = {2}, .stride = {2}}), skipped}),
        channels);
  };
  const Layer top = twice(x, 16), middle = twice(MaxPool(top, {.window = {2}}), 32),
              bottom = twice(MaxPool(middle, {.window = {2}}), 64);
  return Convolution(up(up(bottom, middle, 32), top, 16), {.out_channels = 1, .kernel_size = {1}});
}

Layer MobileNet(Layer x) {
  x = Relu(Normalized(x, 16, 3, 2));
  for (const auto [inputs, outputs, stride] : {std::array{16, 24, 2}, {24, 24, 1}, {24, 32, 2}, {32, 32, 1}}) {
    const int wide = 6 * inputs;
    const Layer change = Normalized(Relu(Normalized(Relu(Normalized(x, wide, 1)), wide, 3, stride, wide)), outputs, 1);
    x = stride == 1 ? x + change : change;
  }
  return Dense(ChannelwiseMean(x), 10);
}

// A sample holds the adjacency matrix of 64 nodes, and then their features.
Layer GraphNetwork(Layer sample) {
  const std::vector<Layer> parts = Slice(sample, {.axis = 1, .slice_points = {0, 64, 96}});
  Layer x = parts[1];
  for (const Dims& dims : {Dims{32, 64}, {64, 64}, {64, 16}}) {
    const Weights matrix(sample.graph(), {.initializer = NormalInitializer{.standard_deviation = 0.02}});
    x = Relu(Matmul(parts[0], Matmul(x, WeightsLayer(sample.graph(), {.dims = dims, .weights = {matrix}}))));
  }
  return Dense(x, 2);
}

Layer Surrogate(Layer x) { return Dense(Tanh(Dense(Tanh(Dense(Tanh(Dense(x, 64)), 64)), 64)), 4); }

Layer VolumeNetwork(Layer x) {
  for (const int64_t channels : {16, 32, 64})
    x = MaxPool(Relu(Convolution(x, {.out_channels = channels, .kernel_size = {3}, .padding = {1}})), {.window = {2}});
  return Dense(x, 4);
}

Layer DilatedNetwork(Layer x) {
  x = Convolution(x, {.out_channels = 64, .kernel_size = {1}});
  for (const int64_t dilation : {1, 2, 4, 8, 16})
    x = x +
        Relu(Convolution(x, {.out_channels = 64, .kernel_size = {3}, .padding = {dilation}, .dilation = {dilation}}));
  return Dense(ChannelwiseMean(x), 4);
}

// An MLP-Mixer, on 64 tokens of 128 features.
Layer Mixer(Layer x) {
  const auto mix = [](Layer y, int64_t size) {
    const auto dense = [](Layer z, int64_t width) {
      return ChannelwiseFullyConnected(z, {.output_channel_dims = {width}});
    };
    return dense(Gelu(dense(y, 2 * size)), size);
  };
  const auto normalize = [](Layer y) { return LayerNorm(y, {.scale = true, .bias = true, .start_dim = -1}); };
  for (int block = 0; block < 4; ++block) {
    x = x + Permute(mix(Permute(normalize(x), {.axes = {1, 0}}), 64), {.axes = {1, 0}});
    x = x + mix(normalize(x), 128);
  }
  return Dense(ChannelwiseMean(x), 4);
}

Layer FourierNeuralOperator(Layer x) {
  const auto pointwise = [](Layer y, int64_t channels) {
    return Convolution(y, {.out_channels = channels, .kernel_size = {1}});
  };
  x = pointwise(x, 32);
  for (int block = 0; block < 4; ++block) {
    x = FourierBlock(x.graph(), {.out_channels = 32, .modes = {12}})(x);
    if (block < 3) x = Gelu(x, {.exact = true});
  }
  return pointwise(Gelu(pointwise(x, 128), {.exact = true}), 1);
}

Layer InDoubles(Layer x) {
  const LayerAttributes wide = {.datatype = DataType::kDouble};
  for (int i = 0; i < 3; ++i)
    x = Tanh(FullyConnected(x, {.num_neurons = 256, .attributes = wide}), {.attributes = wide});
  return FullyConnected(x, {.num_neurons = 4, .attributes = wide});
}

// The residual of Burgers' equation at a point (x, t).
Layer Pinn(Layer point) {
  Layer u = point;
  for (int i = 0; i < 4; ++i) u = Tanh(Dense(u, 64));
  u = Dense(u, 1);
  const std::vector<Layer> slopes = Slice(Gradient(u, point), {.slice_points = {0, 1, 2}});
  return slopes[1] + u * slopes[0] - 0.01 * Laplacian(u, point, {.entries = {0}});
}

// The gradient of a SchNet's energy by the positions of 21 atoms.
Layer ForceField(Layer positions) {
  constexpr int64_t kAtoms = 21, kBells = 16, kWidth = 64;
  const auto dense = [](Layer x, int64_t size) {
    return ChannelwiseFullyConnected(x, {.output_channel_dims = {size}});
  };
  const auto repeated = [](Layer x, const Dims& from, const Dims& to) {
    return Tessellate(Reshape(x, {.dims = from}), {.dims = to});
  };
  const auto trained = [&](const Dims& dims) {
    return WeightsLayer(
        positions.graph(),
        {.dims = dims,
         .weights = {Weights(positions.graph(), {.initializer = NormalInitializer{.standard_deviation = 1}})}});
  };
  const Layer offsets = repeated(positions, {kAtoms, 1, 3}, {kAtoms, kAtoms, 3}) -
                        repeated(positions, {1, kAtoms, 3}, {kAtoms, kAtoms, 3});
  const Layer distances = Sqrt(MultidimReduction(Square(offsets), {.axes = {2}}) + 0.01);
  const Dims of_bells = {kAtoms * kAtoms, kBells}, of_pairs = {kAtoms, kAtoms, kWidth};
  const Layer bells =
      Exp(-Square(repeated(distances, {-1, 1}, of_bells) - repeated(trained({kBells}), {1, -1}, of_bells)));
  Layer atoms = trained({kAtoms, kWidth});
  for (int block = 0; block < 3; ++block) {
    const Layer filters = Reshape(dense(Softplus(dense(bells, kWidth)), kWidth), {.dims = of_pairs});
    const Layer heard =
        MultidimReduction(filters * repeated(dense(atoms, kWidth), {1, kAtoms, kWidth}, of_pairs), {.axes = {1}});
    atoms = atoms + dense(Softplus(dense(heard / kAtoms, kWidth)), kWidth);
  }
  return Gradient(dense(Softplus(dense(atoms, kWidth / 2)), 1), positions);
}

// The loss is the output's squared length.
Experiment Regression(Layer (*model)(Layer), const Dims& dims, int64_t batch_size) {
  const Graph graph;
  const Layer loss = L2Norm2(model(Input(graph, DataField::kSamples, {.dims = dims})));
  return Export({.objective = {loss}}, {.mini_batch_size = batch_size}, Adam{.learn_rate = 1e-5},
                {SyntheticReader(Mode::kTraining, {.num_samples = batch_size, .dims = dims})});
}

Experiment Classifier(Layer (*features)(Layer), const Dims& dims, int64_t classes, int64_t batch_size,
                      const auto& optimizer) {
  const Graph graph;
  const Layer shares = Softmax(Dense(features(Input(graph, DataField::kSamples, {.dims = dims})), classes));
  const Layer loss = CrossEntropy(shares, Input(graph, DataField::kLabels, {.dims = {classes}}));
  return Export({.objective = {loss}}, {.mini_batch_size = batch_size}, optimizer,
                {SyntheticReader(Mode::kTraining, {.num_samples = batch_size, .dims = dims, .num_labels = classes})});
}

// It draws its own tokens, so that it needs no data file.
Experiment Transformer() {
  constexpr int64_t kBatch = 32, kTokens = 256, kWidth = 512, kVocabulary = 8192;
  const Graph graph;
  const auto draw = [&](const Dims& dims) { return Uniform(graph, {.max = kVocabulary, .neuron_dims = dims}); };
  const auto dense = [](Layer x, int64_t size) {
    return ChannelwiseFullyConnected(x, {.output_channel_dims = {size}});
  };
  const auto normalize = [](Layer x) { return LayerNorm(x, {.scale = true, .bias = true, .start_dim = -1}); };
  const Layer mask = CausalMask(graph, kTokens);
  Layer x = Embedding(draw({kTokens}), {.num_embeddings = kVocabulary, .embedding_dim = kWidth});
  for (int block = 0; block < 6; ++block) {
    const MultiheadAttention attend(graph, {.embed_dim = kWidth, .num_heads = 8, .self_attention = true});
    x = x + attend(normalize(x), mask);
    x = x + dense(Gelu(dense(normalize(x), 4 * kWidth)), kWidth);
  }
  const Layer shares = Permute(ChannelwiseSoftmax(dense(normalize(x), kVocabulary)), {.axes = {1, 0}});
  const Layer loss = CrossEntropy(shares, draw({1, kTokens}), {.use_labels = true}) / kTokens;
  return Export({.objective = {loss}}, {.mini_batch_size = kBatch}, kAdam,
                {SyntheticReader(Mode::kTraining, {.num_samples = kBatch, .dims = {1}})});
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: " << argv[0] << " DIR\n";
    return 2;
  }
  const auto save = [folder = std::filesystem::path(argv[1])](const char* name, const Experiment& experiment) {
    std::filesystem::create_directories(folder / name);
    experiment.Save(folder / name / "experiment.prototext");
  };
  save("mlp", Classifier(Mlp, {784}, 10, 256, kSgd));
  save("lenet", Classifier(LeNet, {1, 28, 28}, 10, 256, kSgd));
  save("lstm", Classifier(UnrolledLstm, {kSteps, 128}, 10, 64, kAdam));
  save("gru", Classifier(UnrolledGru, {kSteps, 128}, 10, 64, kAdam));
  save("resnet50", Classifier(ResNet50, {3, 224, 224}, 1000, 128, kSgd));
  save("transformer", Transformer());
  save("unet", Regression(UNet, {2, 64, 64}, 8));
  save("mobilenet", Regression(MobileNet, {3, 96, 96}, 16));
  save("gcn", Regression(GraphNetwork, {64, 96}, 64));
  save("surrogate", Regression(Surrogate, {16}, 64));
  save("volume", Regression(VolumeNetwork, {1, 32, 32, 32}, 4));
  save("dilated", Regression(DilatedNetwork, {8, 512}, 16));
  save("fno", Regression(FourierNeuralOperator, {3, 64, 64}, 16));
  save("mixer", Regression(Mixer, {64, 128}, 32));
  save("double", Regression(InDoubles, {32}, 256));
  save("pinn", Regression(Pinn, {2}, 4096));
  save("force_field", Regression(ForceField, {21, 3}, 32));
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
