// Writes the speed workloads, each as DIR/NAME/experiment.prototext. torch_models.py has the same models.

#include <weft/weft.h>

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

Layer ResNet50(Layer x) {
  const auto convolve = [](Layer y, int64_t channels, int64_t size, int64_t stride = 1) {
    return BatchNormalization(Convolution(y, {.out_channels = channels,
                                              .kernel_size = {size},
                                              .stride = {stride},
                                              .padding = {size / 2},
                                              .has_bias = false}));
  };
  x = MaxPool(Relu(convolve(x, 64, 7, 2)), {.window = {3}, .stride = {2}, .padding = {1}});
  for (const auto& [width, blocks] : {std::pair<int64_t, int>(64, 3), {128, 4}, {256, 6}, {512, 3}}) {
    for (int block = 0; block < blocks; ++block) {
      const int64_t stride = block == 0 && width > 64 ? 2 : 1;
      const Layer change = convolve(Relu(convolve(Relu(convolve(x, width, 1)), width, 3, stride)), 4 * width, 1);
      x = Relu(change + (block == 0 ? convolve(x, 4 * width, 1, stride) : x));
    }
  }
  return ChannelwiseMean(x);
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
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
