#include "compiler/ir/ops.h"
#include "compiler/plan/segments.h"
#include "tests/compiler/models.h"
#include "tests/support/backends.h"

namespace weft::testing {
namespace {

using compiler::Plan;
using compiler::Step;
using ::testing::ElementsAre;
using Cell = std::vector<Layer> (*)(const std::vector<Layer>&, int64_t);

Plan CudaPlan(const Experiment& experiment, int64_t steps, const compiler::Mesh& mesh = {}, int64_t batch_size = 8) {
  return compiler::Compile(experiment, {.data = SequenceData(steps), .batch_size = batch_size, .mesh = mesh},
                           {compiler::Backend::kCuda});
}

// The length of each loop, and the launches in one iteration.
std::vector<std::pair<int64_t, size_t>> Loops(const Plan& plan) {
  std::vector<std::pair<int64_t, size_t>> loops;
  for (const Step& step : plan.steps) {
    if (const auto* loop = std::get_if<compiler::Loop>(&step.work)) loops.emplace_back(loop->count, loop->body.size());
  }
  return loops;
}

std::vector<int64_t> CollectiveSizes(const Plan& plan) {
  std::vector<int64_t> sizes;
  compiler::ForEachLeaf(plan.steps, [&](const Step& step) {
    if (step.IsCollective()) sizes.push_back(std::get<compiler::Call>(step.work).results[0].size());
  });
  return sizes;
}

Plan RecurrentPlan(Cell cell, int64_t steps) {
  const Graph graph;
  return CudaPlan(Minimizing(L2Norm2(cell(Steps(graph, steps), 16).back())), steps);
}

Experiment Perceptron(int64_t width, int depth, bool normalizes = false) {
  const Graph graph;
  Layer x = Input(graph, DataField::kSamples, {.dims = {1, kFeatures}});
  for (int i = 0; i < depth; ++i) {
    x = Relu(FullyConnected(x, {.num_neurons = width, .has_bias = true}));
    if (normalizes) x = BatchNormalization(x, {.statistics_group_size = -1});
  }
  return Minimizing(L2Norm2(x));
}

TEST(Recurrences, TakeOneProductAndOneKernelPerStepAndDirection) {
  for (const Cell cell : {RunLstm, RunGru}) {
    const Plan plan = RecurrentPlan(cell, 128);
    EXPECT_THAT(Loops(plan), ElementsAre(std::pair(128, 2), std::pair(128, 2)));
    EXPECT_LE(plan.CountLaunches(), 4 * 128 + 60);
    EXPECT_EQ(RecurrentPlan(cell, 1024).CountKernels(), RecurrentPlan(cell, 256).CountKernels());
  }
}

TEST(Recurrences, StackedCellsBecomeAScanEach) {
  const Graph graph;
  const Plan plan = CudaPlan(Minimizing(L2Norm2(RunLstm(RunGru(RunLstm(Steps(graph, 20), 4), 4), 4).back())), 20);
  EXPECT_THAT(Loops(plan), ::testing::AllOf(::testing::SizeIs(6), ::testing::Each(std::pair<int64_t, size_t>(20, 2))));
}

TEST(Recurrences, CellsThatAreStackedStepByStepBecomeAScanEach) {
  constexpr int kDepth = 30;
  const Graph graph;
  std::vector<GruCell> cells;
  std::vector<Layer> states;
  cells.reserve(kDepth), states.reserve(kDepth);
  for (int i = 0; i < kDepth; ++i) states.push_back(cells.emplace_back(graph, GruCell::Options{.size = 4}).ZeroState());
  for (Layer x : Steps(graph, 8)) {
    for (int i = 0; i < kDepth; ++i) x = states[i] = cells[i](x, states[i]);
  }
  EXPECT_THAT(Loops(CudaPlan(Minimizing(L2Norm2(states.back())), 8)),
              ::testing::AllOf(::testing::SizeIs(2 * kDepth), ::testing::Each(std::pair<int64_t, size_t>(8, 2))));
}

TEST(Recurrences, AnOddFirstStepIsPeeled) {
  const Graph graph;
  const FullyConnectedModule recurrent(graph, {.size = kFeatures});
  const std::vector<Layer> steps = Steps(graph, 10);
  Layer state = Relu(recurrent(steps[0]));
  for (size_t t = 1; t < steps.size(); ++t) state = Tanh(recurrent(state) + steps[t]);
  EXPECT_THAT(Loops(CudaPlan(Minimizing(L2Norm2(state)), 10)), ElementsAre(std::pair(9, 2), std::pair(9, 2)));
}

TEST(Recurrences, SharedProductsOutsideOneAreNotSplit) {
  const Graph graph;
  const std::vector<Layer> steps = Steps(graph, 8);
  const FullyConnectedModule tower(graph, {.size = 2});
  std::vector<Layer> losses;
  for (int i = 0; i < 8; i += 2) losses.push_back(L2Norm2(tower(Concatenation({steps[i], steps[(i * i + 3) % 8]}))));
  const compiler::Request forward = {SequenceData(8), Mode::kTest, compiler::Purpose::kEvaluate};
  const Plan plan = compiler::Compile(Minimizing(Sum(losses)), forward, {});
  EXPECT_LE(std::ranges::count(plan.program.function.instructions(), ir::Opcode::kDot, &ir::Instruction::opcode), 4);
}

TEST(Recurrences, DropoutInEachStepDoesNotPreventRolling) {
  const Graph graph;
  std::vector<Layer> steps = Steps(graph, 12);
  for (Layer& step : steps) step = Dropout(step, {.keep_prob = 0.5});
  const Plan plan = CudaPlan(Minimizing(L2Norm2(RunGru(steps, 4).back())), 12);
  EXPECT_LE(plan.CountLaunches(), 4 * 12 + 20);
}

TEST(Recurrences, OutputsOfAllStepsShareTheirLaunches) {
  const auto launches_outside_loops = [](int64_t steps, bool concatenates) {
    const Graph graph;
    const std::vector<Layer> inputs = Steps(graph, steps);
    const FullyConnectedModule head(graph, {.size = kFeatures});
    std::vector<Layer> outputs = RunLstm(inputs, 4);
    for (int64_t t = 0; t < steps; ++t) outputs[t] = CrossEntropy(Softmax(head(outputs[t])), inputs[t]);
    return CudaPlan(Minimizing(concatenates ? Concatenation(outputs) : Sum(outputs)), steps).CountLaunches() -
           4 * steps;
  };
  EXPECT_LE(launches_outside_loops(100, false), 30);
  EXPECT_LE(launches_outside_loops(100, true), 30);
}

TEST(Fusion, ADenseLayerCostsThreeProductsAndAtMostThreeKernels) {
  EXPECT_LE(CudaPlan(Perceptron(8, 5), 1).CountLaunches() - CudaPlan(Perceptron(8, 4), 1).CountLaunches(), 6);
}

TEST(SharedOperands, MakeOneProductOfABatch) {
  for (const bool is_left : {false, true}) {
    const Graph graph;
    const Layer x = Input(graph, DataField::kSamples, {.dims = {5, kFeatures}});
    const Weights weights(graph, {.initializer = NormalInitializer{.standard_deviation = 1}});
    const Layer shared =
        Tanh(Reshape(WeightsLayer(graph, {.dims = {5 * kFeatures}, .weights = {weights}}), {.dims = {kFeatures, 5}}));
    const Plan plan = CudaPlan(Minimizing(L2Norm2(is_left ? Matmul(shared, x) : Matmul(x, shared))), 5);
    const int64_t multiply_adds = is_left ? kFeatures * 5 * kFeatures : 5 * kFeatures * 5;
    EXPECT_EQ(plan.Flops(), multiply_adds * 2 * 2 * 8);  // Forward and to the weights, for 8 samples.
    compiler::ForEachLeaf(plan.steps, [](const Step& step) {
      if (const auto* call = std::get_if<compiler::Call>(&step.work)) {
        EXPECT_EQ(call->results[0].dims[0], 1);
      }
    });
  }
}

TEST(Costs, CountEachTensorOfAStepOnce) {
  ir::Builder builder;
  const ir::Value x = builder.Parameter({ir::DType::kF32, {10, 20}}), row = builder.Parameter({ir::DType::kF32, {20}});
  const Plan plan =
      compiler::CompileProgram(ProgramOf(builder.Finish({x * x + ir::Broadcast(row, x.dims(), {1})})), {}, 1, {});
  EXPECT_EQ(plan.BytesMoved(), 4 * (200 + 20 + 200));
}

TEST(Arena, IsReusedOnceBuffersDie) {
  const auto arena = [](int depth) {
    const compiler::Request request = {SequenceData(1), Mode::kTest, compiler::Purpose::kEvaluate, 64};
    return compiler::Compile(Perceptron(256, depth), request, {}).arena_bytes;
  };
  EXPECT_EQ(arena(20), arena(3));
}

TEST(Collectives, SmallGradientsShareOneBucket) {
  EXPECT_THAT(CollectiveSizes(CudaPlan(Perceptron(8, 2), 1, {.ranks = 4})), ElementsAre((3 * 8 + 8) + (8 * 8 + 8)));
  EXPECT_THAT(CollectiveSizes(CudaPlan(Perceptron(8, 2), 1)), ::testing::IsEmpty());
}

TEST(Collectives, StartWhileTheBackwardPassRuns) {
  const Plan plan = CudaPlan(Perceptron(1024, 4), 1, {.ranks = 2});
  const auto first = std::ranges::find_if(plan.steps, &Step::IsCollective);
  const auto is_product = [](const Step& step) {
    return std::holds_alternative<compiler::Call>(step.work) && !step.IsCollective();
  };
  EXPECT_GE(std::count_if(first, plan.steps.end(), is_product), 4);
}

TEST(Collectives, AreTheSameOnARankWithoutSamples) {
  const Experiment experiment = Perceptron(8, 2, /*normalizes=*/true);
  const std::vector<int64_t> sizes = CollectiveSizes(CudaPlan(experiment, 1, {3, 0}, 2));
  EXPECT_GT(sizes.size(), 4);
  EXPECT_EQ(CollectiveSizes(CudaPlan(experiment, 1, {3, 2}, 2)), sizes);
}

TEST(Segments, AreCutAtHostStepsAndHoldEveryLaunch) {
  const Graph graph;
  const Plan plan = CudaPlan(Minimizing(L2Norm2(RunGru(Steps(graph, 6), 4).back())), 6, {.ranks = 2});
  const std::vector<compiler::Segment> segments = CutIntoSegments(plan, DispatchThroughHost);
  ASSERT_EQ(segments.size(), 2);
  EXPECT_TRUE(segments[0].host_step->step->IsCollective());
  EXPECT_EQ(segments[0].launches.size() + 1 + segments[1].launches.size(), plan.CountLaunches());
  // In each loop, a launch follows the one before it.
  for (int i = 1; i < std::ssize(segments[0].launches); ++i) {
    const compiler::Launch& launch = segments[0].launches[i];
    EXPECT_TRUE(launch.iteration == 0 || launch.after == std::vector{i - 1}) << i;
  }
}

}  // namespace
}  // namespace weft::testing
