// Recurrent cells on tensor cores, among them ones that no library has.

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
