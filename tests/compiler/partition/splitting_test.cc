// What the plans of split models send and hold. tests/runtime/comm checks their results.

#include "tests/compiler/models.h"
#include "tests/compiler/nvrtc_check.h"

namespace weft::testing {
namespace {

constexpr int64_t kSide = 64, kChannels = 16, kTokens = 8, kEmbedding = 256;

// By default for a CPU, since on a GPU the libraries' workspaces would outweigh models of this size.
compiler::Plan PlanOnRanks(const Experiment& experiment, const std::vector<int64_t>& dims, int ranks, int rank = 0,
                           int64_t batch_size = 1, const compiler::Target& target = {compiler::Backend::kCpu}) {
  return compiler::Compile(experiment, {.data = {.samples = dims}, .batch_size = batch_size, .mesh = {ranks, rank}},
                           target);
}

// The entries on the larger side of each collective of this name.
std::vector<int64_t> SizesOf(const compiler::Plan& plan, std::string_view collective) {
  std::vector<int64_t> sizes;
  compiler::ForEachLeaf(plan.steps, [&](const compiler::Step& step) {
    if (!step.IsCollective()) return;
    const auto& call = std::get<compiler::Call>(step.work);
    if (ir::InfoOf(call.opcode).name != collective) return;
    int64_t given = 0, taken = 0;
    for (const compiler::View& view : call.operands) given += view.size();
    for (const compiler::View& view : call.results) taken += view.size();
    sizes.push_back(std::max(given, taken));
  });
  return sizes;
}

double Ratio(const compiler::Plan& part, const compiler::Plan& whole) {
  return static_cast<double>(part.PeakBytes()) / static_cast<double>(whole.PeakBytes());
}

Experiment VolumeNetwork(const RankMesh& mesh) {
  const Graph graph;
  Layer x = Input(graph, DataField::kSamples, {.dims = {kChannels, kSide, kSide, kSide}});
  for (int level = 0; level < 3; ++level)
    x = Relu(BatchNormalization(Convolution(x, {.out_channels = kChannels, .kernel_size = {3}, .padding = {1}})));
  return Export({.objective = {L2Norm2(MaxPool(x, {.window = {2}, .stride = {2}}))}}, {.mesh = mesh},
                Sgd{.learn_rate = 0.1});
}

const std::vector<int64_t> kVolume = {kChannels, kSide, kSide, kSide};

TEST(SplitSamples, NoRankHoldsOrReceivesAWholeActivation) {
  const compiler::Plan whole = PlanOnRanks(VolumeNetwork({}), kVolume, 1);
  for (const RankMesh& mesh : {RankMesh{.depth = 4}, RankMesh{.depth = 2, .width = 2}}) {
    for (const int rank : {0, 2}) {
      const compiler::Plan plan = PlanOnRanks(VolumeNetwork(mesh), kVolume, 4, rank);
      EXPECT_LE(Ratio(plan, whole), 0.36);
      EXPECT_THAT(SizesOf(plan, "all_gather"), ::testing::IsEmpty());
      // Three convolutions, and two gradients by their inputs, each with a plane from either side.
      EXPECT_LE(plan.BytesSent({4, rank}), 11 * kChannels * kSide * kSide * int64_t{sizeof(float)});
    }
  }
}

TEST(SplitSamples, UpsamplingAndPoolingOverEverythingKeepTheBlocks) {
  const Graph graph;
  const Layer x =
      Convolution(Input(graph, DataField::kSamples, {.dims = kVolume}), {.out_channels = 4, .kernel_size = {1}});
  const Layer fine = Upsample(x, {.upsample_mode = "nearest", .num_dims = 3, .scale_factors_i = 2});
  for (const Layer& y : {fine, GroupNorm(fine, {.num_groups = 2}), Softmax(fine, {.softmax_mode = "channel"}),
                         AveragePool(x, {.window = {kSide}})}) {
    const Experiment experiment = Export({.objective = {L2Norm2(y)}}, {.mesh = RankMesh{.depth = 8}}, Sgd{});
    EXPECT_LE(Ratio(PlanOnRanks(experiment, kVolume, 8), PlanOnRanks(experiment, kVolume, 1)), 0.2) << y.name();
  }
}

Experiment Stack(int layers, const LayerAttributes& attributes, const WeightsOptions& weights, const RankMesh& mesh) {
  const Graph graph;
  Layer x = Input(graph, DataField::kSamples, {.dims = {kTokens, kEmbedding}});
  for (int layer = 0; layer < layers; ++layer) {
    x = Tanh(ChannelwiseFullyConnected(x, {.output_channel_dims = {kEmbedding},
                                           .bias = false,
                                           .weights = {Weights(graph, weights)},
                                           .attributes = attributes}));
  }
  return Export({.objective = {L2Norm2(x)}}, {.mesh = mesh}, Adam{.learn_rate = 0.1});
}

constexpr LayerAttributes kSplitMatrices = {.data_layout = DataLayout::kModelParallel};

TEST(TensorParallelism, APairOfLayersNeedsOneReductionInEachDirection) {
  const compiler::Plan plan = PlanOnRanks(Stack(4, kSplitMatrices, {}, {.model = 4}), {kTokens, kEmbedding}, 4, 0, 4);
  // Each of the sums is a reduce-scatter and an all-gather, or an all-reduce. The samples need no gradient.
  const auto sums = SizesOf(plan, "reduce_scatter").size() +
                    std::ranges::count(SizesOf(plan, "all_reduce"), 4 * kTokens * kEmbedding);
  EXPECT_EQ(sums, 3);
  EXPECT_LT(plan.BytesSent({4}), kEmbedding * kEmbedding * int64_t{sizeof(float)});
  EXPECT_LE(Ratio(plan, PlanOnRanks(Stack(4, {}, {}, {}), {kTokens, kEmbedding}, 1, 0, 4)), 0.35);
}

TEST(ShardedWeights, OnlyAFewAreWholeAtOnceHoweverDeepTheModel) {
  constexpr int kLayers = 32, kRanks = 64;
  constexpr int64_t kMatrixBytes = kEmbedding * kEmbedding * sizeof(float);
  const compiler::Plan plan =
      PlanOnRanks(Stack(kLayers, {}, {.sharded = true}, {}), {kTokens, kEmbedding}, kRanks, 0, kRanks);
  EXPECT_LE(plan.PeakBytes(), 10 * kMatrixBytes);
  EXPECT_GT(SizesOf(plan, "all_gather").size(), kLayers);
}

TEST(ShardedWeights, GroupsOfTheGridsHeightShareThem) {
  const WeightsOptions by_rows = {.sharded = true, .sharding_strategy = ShardingStrategy::kGridRows};
  const compiler::Plan plan = PlanOnRanks(Stack(1, {}, by_rows, {.grid_height = 2}), {kTokens, kEmbedding}, 8, 5, 8);
  for (const compiler::Variable& variable : plan.program.ConcreteWrites()) {
    if (variable.name.starts_with("weights/")) {
      EXPECT_EQ(ir::ElementCount(variable.type.dims), kEmbedding * kEmbedding / 2);
      return;
    }
  }
  FAIL() << "no weights are written";
}

TEST_F(Nvrtc, CompilesTheKernelsOfSplitModels) {
  const compiler::Target gpu = {compiler::Backend::kCuda};
  Collect(PlanOnRanks(VolumeNetwork({.depth = 3, .width = 2}), kVolume, 6, 2, 1, gpu));
  Collect(PlanOnRanks(VolumeNetwork({.height = 2}), kVolume, 4, 1, 3,
                      {.backend = gpu.backend, .precision = Precision::kBf16}));
  Collect(PlanOnRanks(Stack(2, kSplitMatrices, {.sharded = true}, {.model = 3}), {kTokens, kEmbedding}, 6, 4, 5, gpu));
  ExpectAllToCompile({90});
}

}  // namespace
}  // namespace weft::testing
