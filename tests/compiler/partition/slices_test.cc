// Steps that a CPU runs on slices of the mini-batch, against the reference backend, which never slices.

#include "compiler/model/compile.h"
#include "tests/support/training.h"
#include "weft/weft.h"

namespace weft::testing {
namespace {

constexpr int64_t kSlicedSamples = 1009;  // A prime, so that some are left over.

Layer Dense(Layer x, int64_t size) { return FullyConnected(x, {.num_neurons = size}); }

Experiment Minimizing(const std::function<Layer(Layer)>& network) {
  const Graph graph;
  const Layer y = network(Input(graph, DataField::kSamples, {.dims = {2, 4}}));
  return Export({.objective = {L2Norm2(y)}, .metrics = {L1Norm(y)}, .num_epochs = 2},
                {.mini_batch_size = kSlicedSamples}, Sgd{.learn_rate = 0.01},
                {SyntheticReader(Mode::kTraining, {.num_samples = kSlicedSamples, .dims = {2, 4}})});
}

int LanesOf(const Experiment& experiment, int threads) {
  const compiler::Plan plan =
      compiler::Compile(experiment, {.data = {.samples = {{2, 4}}}, .batch_size = kSlicedSamples},
                        {.backend = compiler::Backend::kCpu, .threads = threads});
  int lanes = 0;
  for (const compiler::Step& step : plan.steps) {
    if (const auto* loop = std::get_if<compiler::Loop>(&step.work)) lanes += loop->lanes.count;
  }
  return lanes;
}

Layer Wide(Layer x) { return Tanh(Convolution(x, {.out_channels = 32, .kernel_size = {3}, .padding = {1}})); }

TEST(Slices, GiveTheResultsOfTheWholeMiniBatch) {
  const std::vector<std::function<Layer(Layer)>> networks = {
      [](Layer x) { return Laplacian(Dense(Wide(x), 1), x, {.entries = {0, 3}}); },
      [](Layer x) { return Dense(Dropout(MaxPool(Wide(x), {.window = {2}}), {.keep_prob = 0.5}), 2); },
      [](Layer x) { return Softmax(Dense(Embedding(Abs(3 * x), {.num_embeddings = 5, .embedding_dim = 16}), 3)); },
      [](Layer x) { return Dense(RealFft(LayerNorm(Wide(x), {.scale = true, .start_dim = -1})), 1) / 100; },
  };
  for (const auto& network : networks) {
    const Experiment experiment = Minimizing(network);
    const TrainingResult want = Train(experiment, {.device = Device::kReference}, kQuiet);
    for (const int threads : {1, 3}) {
      EXPECT_EQ(LanesOf(experiment, threads), threads);
      const RunOptions options = {.device = Device::kCpu, .threads = threads};
      const TrainingResult got = Train(experiment, options, kQuiet);
      ExpectSameRun(got, want, 1e-4);
      ExpectSameRun(Train(experiment, options, kQuiet), got, 0);
    }
  }
}

TEST(Slices, AreNotTakenOfSamplesThatDependOnEachOther) {
  EXPECT_EQ(LanesOf(Minimizing([](Layer x) { return BatchNormalization(Wide(x)); }), 2), 0);
  EXPECT_EQ(LanesOf(Minimizing([](Layer x) { return BatchwiseReduceSum(Wide(x)); }), 2), 0);
}

TEST(Slices, AreNotTakenIfEachWouldReadLargeWeights) {
  EXPECT_EQ(LanesOf(Minimizing([](Layer x) { return Dense(Tanh(Dense(x, 4096)), 4096); }), 2), 0);
}

}  // namespace
}  // namespace weft::testing
