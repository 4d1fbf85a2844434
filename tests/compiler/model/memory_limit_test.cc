// Steps that must fit a memory limit, against the reference backend, which knows none.

#include "compiler/model/compile.h"
#include "tests/support/training.h"
#include "weft/weft.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;

struct Network {
  std::vector<int64_t> dims;
  int64_t batch_size;
  std::function<Layer(Layer)> layers;

  // The last mini-batch is a short one.
  Experiment ToExperiment() const {
    const Graph graph;
    const Layer y = layers(Input(graph, DataField::kSamples, {.dims = dims}));
    const SyntheticData data = {.num_samples = batch_size + (batch_size + 1) / 2, .dims = dims};
    return Export({.objective = {Reduction(Square(y), {.mode = "mean"})},
                   .metrics = {L1Norm(y)},
                   .callbacks = {ClipGradientNormCallback{.global_norm = true, .value = 1}},
                   .num_epochs = 1},
                  {.mini_batch_size = batch_size}, Sgd{.learn_rate = 0.05, .momentum = 0.9},
                  {SyntheticReader(Mode::kTraining, data)});
  }

  compiler::Plan PlanWithin(int64_t limit, const compiler::Target& target) const {
    return compiler::Compile(ToExperiment(),
                             {.data = {.samples = dims}, .batch_size = batch_size, .memory_limit = limit}, target,
                             [](const char*, const ir::Function&) {});
  }
};

Network Residual(int64_t batch_size, bool couples_samples) {
  return {{4, 32}, batch_size, [=](Layer x) {
            for (int depth = 0; depth < 12; ++depth) {
              Layer y = Convolution(x, {.out_channels = 4, .kernel_size = {3}, .padding = {1}});
              y = couples_samples ? BatchNormalization(y, {.epsilon = 0.1}) : LayerNorm(y, {.start_dim = -1});
              x = Tanh(x + Dropout(Tanh(y), {.keep_prob = 0.8}));
            }
            return x;
          }};
}

class MemoryLimit : public DeviceTest {
 protected:
  static compiler::Target Target() {
    return {.backend = GetParam() == Device::kCuda ? compiler::Backend::kCuda : compiler::Backend::kCpu};
  }

  // Trains in the least memory that will do, and tells how.
  static compiler::Economies ExpectSameResultsInLeast(const Network& network) {
    const compiler::Plan smallest = network.PlanWithin(1, Target());
    const Experiment experiment = network.ToExperiment();
    const RunOptions options = {.device = GetParam(), .threads = 1, .memory_limit = smallest.PeakBytes()};
    ExpectSameRun(Train(experiment, options, kQuiet), Train(experiment, {.device = Device::kReference}, kQuiet), 1e-4);
    return smallest.economies;
  }
};

TEST_P(MemoryLimit, IsMetByRecomputingIfSamplesDependOnEachOther) {
  const compiler::Economies economies = ExpectSameResultsInLeast(Residual(16, /*couples_samples=*/true));
  EXPECT_EQ(economies.parts, 1);
  EXPECT_GT(economies.repeated_steps, 0);
}

TEST_P(MemoryLimit, IsMetByPartsOfTheMiniBatch) {
  const Network wide = {{3}, 301, [](Layer x) {
                          return FullyConnected(
                              Dropout(Tanh(FullyConnected(x, {.num_neurons = 256})), {.keep_prob = 0.8}),
                              {.num_neurons = 2});
                        }};
  EXPECT_GT(ExpectSameResultsInLeast(wide).parts, 1);
}

TEST_P(MemoryLimit, IsMetInsideARecurrence) {
  const Network series = {{70, 2}, 1, [](Layer x) { return Gru(Lstm(x, {.hidden_size = 16}), {.hidden_size = 8}); }};
  const compiler::Plan smallest = series.PlanWithin(1, {});
  EXPECT_TRUE(smallest.economies.cuts_scans);
  EXPECT_GT(smallest.economies.repeated_steps, 0);
  ExpectSameResultsInLeast(series);
}

INSTANTIATE_TEST_SUITE_P(Plans, MemoryLimit, ::testing::ValuesIn(kOptimizedDevices),
                         ::testing::PrintToStringParamName());

TEST(MemoryLimits, LeaveLittleOfALongRecurrenceButItsOutputs) {
  constexpr int64_t kSteps = 4096, kWidth = 32;
  const Network lstm = {{kSteps, 2}, 1, [](Layer x) { return Lstm(x, {.hidden_size = kWidth}); }};
  EXPECT_LT(lstm.PlanWithin(1, {}).arena_bytes, 3 * kSteps * kWidth * int64_t{sizeof(float)});
}

TEST(MemoryLimits, ChangeNoBitByRecomputing) {
  const Network network = Residual(16, /*couples_samples=*/true);
  const int64_t half = network.PlanWithin(compiler::kNoMemoryLimit, {}).PeakBytes() / 2;
  std::ostringstream warnings;
  ExpectSameRun(Train(network.ToExperiment(), {.device = Device::kCpu, .threads = 1, .memory_limit = half},
                      {.log = nullptr, .warnings = &warnings}),
                Train(network.ToExperiment(), {.device = Device::kCpu, .threads = 1}, kQuiet), 0);
  EXPECT_THAT(warnings.str(),
              ::testing::ContainsRegex("to fit in .* a training step repeats .* operations.*% more work"));
}

TEST(MemoryLimits, CostMoreTheLowerTheyAre) {
  for (const bool couples_samples : {false, true}) {
    const Network network = Residual(64, couples_samples);
    const compiler::Plan usual = network.PlanWithin(compiler::kNoMemoryLimit, {});
    const compiler::Plan most = network.PlanWithin(usual.PeakBytes() * 9 / 10, {});
    const compiler::Plan half = network.PlanWithin(usual.PeakBytes() / 2, {});
    EXPECT_LE(most.PeakBytes(), usual.PeakBytes() * 9 / 10);
    EXPECT_LE(half.PeakBytes(), usual.PeakBytes() / 2);
    EXPECT_LT(most.Effort(), half.Effort());
    // A second forward pass would add a third.
    EXPECT_LE(half.Flops(), usual.Flops() * 4 / 3);
  }
}

TEST(MemoryLimits, ThatCannotBeMetGiveOneThatCan) {
  const Network network = Residual(8, /*couples_samples=*/false);
  EXPECT_THAT(ErrorOf([&] { Train(network.ToExperiment(), {.device = Device::kCpu, .memory_limit = 2048}, kQuiet); }),
              HasSubstr("a training step cannot run within the memory limit of 2.0 KiB; the least that would do is "));
  const int64_t least = network.PlanWithin(1, {}).PeakBytes();
  EXPECT_EQ(network.PlanWithin(least, {}).PeakBytes(), least);
}

}  // namespace
}  // namespace weft::testing
