#include "compiler/ir/text.h"
#include "tests/compiler/models.h"
#include "tests/compiler/nvrtc_check.h"

namespace weft::testing {
namespace {

using compiler::Plan;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::UnorderedElementsAre;

constexpr int64_t kMillion = 1'000'000, kWidth = 128, kSamples = 32;
constexpr LayerAttributes kByClass = {.data_layout = DataLayout::kModelParallel};
enum class Head { kLinear, kArcFace };

Experiment Classifier(Head head, int64_t classes, const LayerAttributes& attributes = kByClass) {
  const Graph graph;
  const Layer x = FullyConnected(Input(graph, DataField::kSamples), {.num_neurons = kWidth});
  const Layer labels = Input(graph, DataField::kLabels);
  const Layer scores =
      head == Head::kArcFace
          ? ArcFace(x, labels, {.attributes = attributes})
          : Softmax(FullyConnected(x, {.num_neurons = classes, .has_bias = true, .attributes = attributes}));
  return Export(
      {.objective = {head == Head::kArcFace ? FocalLoss(scores, labels, {.gamma = 2}) : CrossEntropy(scores, labels)},
       .metrics = {CategoricalAccuracy(scores, labels), TopKCategoricalAccuracy(scores, labels, {.k = 5})}},
      {}, Sgd{.learn_rate = 0.1, .momentum = 0.9});
}

Plan PlanOf(const Experiment& experiment, int64_t classes, const compiler::Mesh& mesh,
            const compiler::Target& target = {compiler::Backend::kCuda}, bool integer_labels = true) {
  const DataDims data = {.samples = {{16}}, .labels = {{classes}}, .integer_labels = integer_labels};
  // Each pass's function is verified, and must survive its text form.
  const auto read_back = [](const char*, const ir::Function& function) {
    EXPECT_EQ(ToText(ir::ParseFunction(ToText(function))), ToText(function));
  };
  return compiler::Compile(experiment, {.data = data, .batch_size = kSamples, .mesh = mesh}, target, read_back);
}

// Each as its name and the elements on its larger side.
std::vector<std::pair<std::string, int64_t>> Collectives(const Plan& plan) {
  std::vector<std::pair<std::string, int64_t>> found;
  compiler::ForEachLeaf(plan.steps, [&](const compiler::Step& step) {
    if (!step.IsCollective()) return;
    const auto& call = std::get<compiler::Call>(step.work);
    found.emplace_back(ir::InfoOf(call.opcode).name, std::max(call.operands[0].size(), call.results[0].size()));
  });
  return found;
}

TEST(ShardedClassifiers, AMillionClassesOnFourRanksNeedUnderAThirdOfTheMemory) {
  for (const Head head : {Head::kLinear, Head::kArcFace}) {
    for (const compiler::Backend backend : {compiler::Backend::kCpu, compiler::Backend::kCuda}) {
      const Experiment experiment = Classifier(head, kMillion);
      const Plan alone = PlanOf(experiment, kMillion, {}, {backend}),
                 sharded = PlanOf(experiment, kMillion, {4}, {backend});
      EXPECT_LE(static_cast<double>(sharded.PeakBytes()), 0.3 * static_cast<double>(alone.PeakBytes()));
    }
  }
}

TEST(ShardedClassifiers, SendNothingLargerThanTheFeatures) {
  for (const Head head : {Head::kLinear, Head::kArcFace}) {
    const auto collectives = Collectives(PlanOf(Classifier(head, kMillion), kMillion, {4}));
    EXPECT_THAT(collectives, Each(::testing::Pair(::testing::_, ::testing::Le(kSamples * kWidth))));
    EXPECT_THAT(collectives, AllOf(Contains(std::pair("all_gather", kSamples * kWidth)).Times(1),
                                   Contains(std::pair("reduce_scatter", kSamples * kWidth)).Times(1)));
  }
}

TEST(ShardedClassifiers, EachRankGetsOnlyItsBlockOfOneHotLabels) {
  const Experiment experiment = Classifier(Head::kLinear, kMillion);
  const auto plan = [&](int ranks) { return PlanOf(experiment, kMillion, {ranks}, {}, /*integer_labels=*/false); };
  EXPECT_THAT(Collectives(plan(4)), Contains(::testing::Pair(::testing::_, ::testing::Gt(kSamples * kWidth))).Times(1));
  EXPECT_THAT(Collectives(plan(4)), Contains(std::pair("all_to_all", kSamples * kMillion / 4 * 3 / 4)));
  EXPECT_LE(static_cast<double>(plan(4).PeakBytes()), 0.3 * static_cast<double>(plan(1).PeakBytes()));
}

TEST(ShardedClassifiers, AllRanksRunTheSameCollectivesWhateverTheyHold) {
  for (const Head head : {Head::kLinear, Head::kArcFace}) {
    const Experiment experiment = Classifier(head, 35);
    const auto of_first = Collectives(PlanOf(experiment, 35, {40, 0}));
    for (const int rank : {33, 39}) EXPECT_EQ(Collectives(PlanOf(experiment, 35, {40, rank})), of_first);
  }
}

TEST(ShardedClassifiers, OneRankHasThePlanOfAnUnshardedModel) {
  EXPECT_EQ(ToText(PlanOf(Classifier(Head::kLinear, 10), 10, {})),
            ToText(PlanOf(Classifier(Head::kLinear, 10, {}), 10, {})));
}

TEST(ShardedWeights, AreGatheredOnceAndTheirOptimizerWorksOnBlocks) {
  const Graph graph;
  const Weights matrix(graph, {.name = "w", .sharded = true});
  const Plan plan =
      PlanOf(Minimizing(L2Norm2(FullyConnected(Input(graph, DataField::kSamples),
                                               {.num_neurons = 101, .has_bias = false, .weights = {matrix}}))),
             1, {4, 1});
  EXPECT_THAT(Collectives(plan), ElementsAre(std::pair("all_gather", 16 * 101), std::pair("reduce_scatter", 16 * 101)));
  std::vector<std::string> blocks;
  for (const compiler::Variable& variable : plan.program.ConcreteWrites()) {
    if (variable.type.dims == ir::Dims{16, 25}) blocks.push_back(variable.name);
  }
  EXPECT_THAT(blocks, UnorderedElementsAre("weights/w", "optimizer/w/moment1", "optimizer/w/moment2"));
}

TEST_F(Nvrtc, CompilesTheKernelsOfShardsAndCollectiveLayers) {
  Collect(PlanOf(Classifier(Head::kLinear, kMillion + 1), kMillion + 1, {4, 1}));
  Collect(PlanOf(Classifier(Head::kArcFace, 3), 3, {4, 3}));
  Collect(PlanOf(Classifier(Head::kArcFace, 4099), 4099, {4, 1},
                 {.backend = compiler::Backend::kCuda, .precision = Precision::kBf16}));
  const Graph graph;
  const Layer y =
      NeighborAverage(FullyConnected(Input(graph, DataField::kSamples), {.num_neurons = 3}), {.topology = "star"});
  Collect(PlanOf(Minimizing(L2Norm2(ReduceScatter(Tanh(AllGather(Broadcast(y)))))), 1, {4, 1}));
  ExpectAllToCompile({90});
}

}  // namespace
}  // namespace weft::testing
