// Recurrent cells on tensor cores, among them ones that no library has.

#include "compiler/codegen/bands.h"
#include "tests/compiler/nvrtc_check.h"
#include "tests/compiler/simplify/cases.h"

namespace weft::testing {
namespace {

using Sequence = std::vector<Layer>;

// Unrolls `step`, which maps an input and the state to the next state.
Sequence Unroll(const Sequence& inputs, int64_t size, const std::function<Layer(const Layer&, const Layer&)>& step) {
  Layer state = Constant(inputs[0].graph(), {.value = 0.5, .num_neurons = {size}});
  Sequence outputs;
  for (const Layer& x : inputs) outputs.push_back(state = step(x, state));
  return outputs;
}

FullyConnectedModule Dense(const Sequence& inputs, int64_t size) { return {inputs[0].graph(), {.size = size}}; }

Sequence Elman(const Sequence& inputs, int64_t size) {
  const auto dense = Dense(inputs, size);
  return Unroll(inputs, size, [&](const Layer& x, const Layer& h) { return Tanh(dense(Concatenation({x, h}))); });
}

// The gate comes before the second product.
Sequence MinimalGated(const Sequence& inputs, int64_t size) {
  const auto gate = Dense(inputs, size), candidate = Dense(inputs, size);
  return Unroll(inputs, size, [&](const Layer& x, const Layer& h) {
    const Layer forget = Sigmoid(gate(Concatenation({x, h})));
    return h + forget * (Tanh(candidate(Concatenation({x, forget * h}))) - h);
  });
}

Sequence SeparateGates(const Sequence& inputs, int64_t size) {
  const std::array gates = {Dense(inputs, size), Dense(inputs, size), Dense(inputs, size)};
  return Unroll(inputs, size, [&](const Layer& x, const Layer& h) {
    const Layer both = Concatenation({h, x});
    return Sigmoid(gates[0](both)) * h + Sigmoid(gates[1](both)) * Tanh(gates[2](both));
  });
}

// Its gates are the rows of a matrix, and its state passes through a narrower layer.
Sequence Bottleneck(const Sequence& inputs, int64_t size) {
  const auto down = Dense(inputs, size / 2), up = Dense(inputs, 2 * size), out = Dense(inputs, size);
  return Unroll(inputs, size, [&](const Layer& x, const Layer& h) {
    const Sequence rows =
        Slice(Reshape(up(Tanh(down(Concatenation({x, h})))), {.dims = {2, size}}), {.slice_points = {0, 1, 2}});
    return Tanh(out(Reshape(Sigmoid(rows[0]) * Tanh(rows[1]), {.dims = {size}})) + h);
  });
}

Sequence Stacked(const Sequence& inputs, int64_t size) { return RunLstm(RunGru(inputs, size), size); }

Sequence Normalized(const Sequence& inputs, int64_t size) {
  const auto dense = Dense(inputs, size);
  return Unroll(inputs, size,
                [&](const Layer& x, const Layer& h) { return Tanh(LayerNorm(dense(Concatenation({x, h})))); });
}

// Each sample has recurrent weights of its own, so a step has a batch of products.
Sequence OwnWeights(const Sequence& inputs, int64_t size) {
  const auto dense = Dense(inputs, size);
  const Layer weights = Reshape(Dense(inputs, size * size)(inputs[0]), {.dims = {size, size}}) * 0.25;
  return Unroll(inputs, size, [&](const Layer& x, const Layer& h) {
    return Tanh(Reshape(Matmul(Reshape(h, {.dims = {1, size}}), weights), {.dims = {size}}) + dense(x));
  });
}

Sequence WholeGru(const Sequence& inputs, int64_t size) {
  const auto steps = std::ssize(inputs);
  const Layer initial = Constant(inputs[0].graph(), {.value = 0.5, .num_neurons = {1, size}});
  return {Gru(Reshape(Concatenation(inputs), {.dims = {steps, kFeatures}}), initial, {.hidden_size = size})};
}

struct Cell {
  const char* name;
  Sequence (*run)(const Sequence&, int64_t);
  int64_t depth;  // The longest chain of dependent products in a step.
};
constexpr std::array kCells = {Cell{"lstm", RunLstm, 1},
                               Cell{"gru", RunGru, 1},
                               Cell{"elman", Elman, 1},
                               Cell{"minimal gated", MinimalGated, 2},
                               Cell{"separate gates", SeparateGates, 1},
                               Cell{"bottleneck", Bottleneck, 3},
                               Cell{"stacked", Stacked, 2},
                               Cell{"gru layer", WholeGru, 1}};

ModelCase ModelOf(const Cell& cell, int64_t steps, int64_t size, int64_t batch_size, bool at_every_step = false) {
  const Graph graph;
  const Sequence outputs = cell.run(Steps(graph, steps), size);
  const Layer loss = L2Norm2(at_every_step ? Concatenation(outputs) : outputs.back()) * (1 / static_cast<double>(size));
  return {cell.name, Descending(loss), {steps, kFeatures}, batch_size};
}

int64_t CountPersistentKernels(const compiler::Plan& plan) {
  return std::ranges::count_if(plan.steps,
                               [](const compiler::Step& step) { return step.launch && step.launch->IsPersistent(); });
}

TEST(Cells, TakeOneLaunchForEachDependentProductAndDirection) {
  for (const Cell& cell : kCells) {
    for (const bool at_every_step : {false, true}) {
      const auto plan = [&](int64_t steps) {
        return PlanOf(ModelOf(cell, steps, 256, 64, at_every_step), Gpu(Precision::kTf32));
      };
      const compiler::Plan shorter = plan(128), longer = plan(256);
      EXPECT_LE(shorter.CountLaunches(), cell.depth * (2 * 128 + 60)) << cell.name << "\n" << ToText(shorter);
      EXPECT_LE(longer.CountLaunches(), cell.depth * (2 * 256 + 60)) << cell.name;
      EXPECT_LE(longer.CountKernels(), shorter.CountKernels()) << cell.name;
    }
  }
}

TEST(Cells, OfferAPersistentKernelWhereTheWeightsFitInRegisters) {
  for (const Cell& cell : kCells)
    EXPECT_GE(CountPersistentKernels(PlanOf(ModelOf(cell, 8, 256, 64), Gpu(Precision::kTf32))), 2) << cell.name;
  EXPECT_EQ(CountPersistentKernels(PlanOf(ModelOf(kCells[0], 8, 2048, 64), Gpu(Precision::kTf32))), 0);
  EXPECT_EQ(CountPersistentKernels(PlanOf(ModelOf(kCells[0], 8, 256, 64), Gpu(Precision::kFp32))), 0);
}

std::vector<compiler::KernelLaunch> BandedKernels(const compiler::Plan& plan) {
  std::vector<compiler::KernelLaunch> launches;
  for (const compiler::Step& step : plan.steps) {
    if (step.second_launch && step.second_launch->IsPersistent()) launches.push_back(*step.second_launch);
  }
  return launches;
}

TEST(Cells, FillTheGpuInBothDirectionsWithBandsThatWaitOnlyForThemselves) {
  for (const Cell& cell : {kCells[0], kCells[1]}) {
    const compiler::Plan plan = PlanOf(ModelOf(cell, 8, 256, 64), Gpu(Precision::kTf32));
    const std::vector<compiler::KernelLaunch> launches = BandedKernels(plan);
    ASSERT_EQ(launches.size(), 2) << cell.name;
    for (const compiler::KernelLaunch& launch : launches) {
      EXPECT_EQ(launch.blocks, 128);
      EXPECT_THAT(plan.kernel_sources[launch.source], ::testing::HasSubstr("wait_for_blocks<16>("));
    }
  }
}

// A loop of 4 iterations over 16 rows of 16 columns: `written` = `state` * weights + `addend`.
std::optional<int64_t> IndependentRows(const compiler::View& state, const compiler::View& addend,
                                       const compiler::View& written) {
  using Kind = compiler::Node::Kind;
  const compiler::View weights = compiler::View::RowMajor(9, {ir::DType::kF32, {1, 16, 16}});
  const compiler::Nest nest = {{16},
                               {16},
                               {{.kind = Kind::kProduct, .product = 0},
                                {.kind = Kind::kRead, .view = addend},
                                {.kind = Kind::kApply, .op = ir::ScalarOp::kAdd, .arguments = {0, 1}},
                                {.kind = Kind::kWrite, .arguments = {2}, .view = written}},
                               {{*state.AsMatrices({}, {0}, {1}), weights}}};
  return compiler::CountIndependentRows({4, {{compiler::Kernel{{nest}}}}});
}

TEST(Rows, AreIndependentOnlyIfEachReadsNothingThatAnotherWrites) {
  const auto view = [](int64_t offset, const ir::Dims& strides, compiler::LoopMotion motion) {
    return compiler::View{.buffer = 0, .offset = offset, .motion = motion, .dims = {16, 16}, .strides = strides};
  };
  const compiler::View state = view(0, {16, 1}, {320, 2, 0}), next = view(0, {16, 1}, {320, 2, 1});
  EXPECT_EQ(IndependentRows(state, state, next), 16);
  EXPECT_EQ(IndependentRows(state, view(0, {16, 0}, state.motion), next), 16) << "its own first column";
  EXPECT_EQ(IndependentRows(state, view(16, {16, 1}, state.motion), next), std::nullopt) << "the next row";
  EXPECT_EQ(IndependentRows(state, view(1, {16, 1}, state.motion), next), std::nullopt) << "one entry of it";
  EXPECT_EQ(IndependentRows(state, view(0, {0, 1}, state.motion), next), std::nullopt) << "the first row";
  EXPECT_EQ(IndependentRows(state, view(0, {8, 0}, state.motion), next), std::nullopt) << "other strides";
  EXPECT_EQ(IndependentRows(state.Transpose({1, 0}), state, next), std::nullopt) << "a column";
  // The iterations lie side by side within each row, which has room for five of them or only for four.
  const auto side_by_side = [&](int64_t stride) {
    return IndependentRows(view(0, {stride, 1}, {16}), view(0, {stride, 1}, {16}), view(16, {stride, 1}, {16}));
  };
  EXPECT_EQ(side_by_side(80), 16);
  EXPECT_EQ(side_by_side(64), std::nullopt);
}

// The other test of all cells lets either persistent kernel win.
TEST_F(SimulatedGpu, MatchesTheReferenceInBands) {
  // Bands of several blocks, the last of them short; bands of 16 rows; and a block for each band.
  std::vector<StepCheck> runs = {StepOf(ModelOf(kCells[0], 4, 70, 19), Gpu(Precision::kTf32, 16)),
                                 StepOf(ModelOf(kCells[2], 4, 22, 41), Gpu(Precision::kTf32, 3)),
                                 StepOf(ModelOf({"normalized", Normalized, 1}, 6, 24, 9), Gpu(Precision::kTf32, 8))};
  for (const StepCheck& run : runs)
    EXPECT_THAT(BandedKernels(run.plan), ::testing::Not(::testing::IsEmpty())) << run.name;
  ExpectToMatch(runs, "const unsigned band");
}

TEST_F(SimulatedGpu, MatchesTheReferenceForEveryCell) {
  std::vector<StepCheck> runs;
  for (const Cell& cell : kCells) {
    const bool is_ragged = runs.size() % 2 == 1;
    runs.push_back(
        StepOf(ModelOf(cell, 5, is_ragged ? 22 : 32, is_ragged ? 19 : 32, is_ragged), Gpu(Precision::kTf32, 8)));
    EXPECT_GE(CountPersistentKernels(runs.back().plan), 2) << cell.name;
  }
  runs.push_back(StepOf(ModelOf({"normalized", Normalized, 1}, 6, 24, 9), Gpu(Precision::kTf32, 8)));
  runs.push_back(StepOf(ModelOf(kCells[0], 4, 16, 3, true), Gpu(Precision::kBf16, 2)));
  ExpectToMatch(runs);
}

TEST_F(SimulatedGpu, KeepsABatchOfWeightsInAPersistentKernel) {
  const StepCheck run = StepOf(ModelOf({"own weights", OwnWeights, 1}, 6, 10, 3), Gpu(Precision::kTf32, 8));
  EXPECT_GE(CountPersistentKernels(run.plan), 1) << ToText(run.plan);
  ExpectToMatch({run});
}

class CellsOnADevice : public DeviceTest {};

// Only a GPU rounds, and over 24 steps the bottleneck cell turns the mere rounding of its weights into 3% of its
// gradient.
TEST_P(CellsOnADevice, MatchTheReference) {
  const int64_t steps = GetParam() == Device::kCuda ? 6 : 24;
  for (const Cell& cell : kCells)
    EXPECT_THAT(MismatchesOn(GetParam(), Precision::kTf32, ModelOf(cell, steps, 40, 21)), ::testing::IsEmpty())
        << cell.name;
}

INSTANTIATE_TEST_SUITE_P(Devices, CellsOnADevice, ::testing::ValuesIn(kOptimizedDevices),
                         ::testing::PrintToStringParamName());

TEST_F(Nvrtc, CompilesTheKernelsOfCells) {
  for (const Cell& cell : kCells) Collect(PlanOf(ModelOf(cell, 8, 256, 64), Gpu(Precision::kTf32)));
  ExpectAllToCompile({90});
}

}  // namespace
}  // namespace weft::testing
