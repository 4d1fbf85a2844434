#pragma once

#include "compiler/model/compile.h"
#include "compiler/plan/segments.h"
#include "weft/weft.h"

// Models that the tests of plans share. All read samples of dims [steps, kFeatures].
namespace weft::testing {

inline constexpr int64_t kFeatures = 3;

// The rows of the sample.
inline std::vector<Layer> Steps(const Graph& graph, int64_t count) {
  SliceOptions rows;
  for (int64_t row = 0; row <= count; ++row) rows.slice_points.push_back(row);
  std::vector<Layer> steps = Slice(Input(graph, DataField::kSamples, {.dims = {count, kFeatures}}), rows);
  for (Layer& step : steps) step = Reshape(step, {.dims = {kFeatures}});
  return steps;
}

inline std::vector<Layer> RunLstm(const std::vector<Layer>& inputs, int64_t size) {
  const LstmCell cell(inputs[0].graph(), {.size = size});
  LstmState state = cell.ZeroState();
  std::vector<Layer> outputs;
  outputs.reserve(inputs.size());
  for (const Layer& x : inputs) outputs.push_back((state = cell(x, state)).output);
  return outputs;
}

inline std::vector<Layer> RunGru(const std::vector<Layer>& inputs, int64_t size) {
  const GruCell cell(inputs[0].graph(), {.size = size});
  Layer state = cell.ZeroState();
  std::vector<Layer> outputs;
  outputs.reserve(inputs.size());
  for (const Layer& x : inputs) outputs.push_back(state = cell(x, state));
  return outputs;
}

inline Experiment Minimizing(const Layer& loss) { return Export({.objective = {loss}}, {}, Adam{.learn_rate = 0.01}); }

// As on a GPU whose ranks have no NCCL, and that uses no persistent kernel.
inline compiler::Dispatch DispatchThroughHost(const compiler::Step& step) {
  if (step.IsCollective()) return compiler::Dispatch::kOnHost;
  return step.InnerSteps() != nullptr ? compiler::Dispatch::kUnrolled : compiler::Dispatch::kConcurrent;
}

inline DataDims SequenceData(int64_t steps) { return {.samples = {{steps, kFeatures}}}; }

}  // namespace weft::testing
