// Layers that run a cell over a whole sequence.

#include "compiler/layers/registry.h"

namespace weft::compiler {
namespace {

using namespace ir;

Value Logistic(Value x) { return Apply(ScalarOp::kSigmoid, {x, 0}); }

Value Affine(Value x, Value matrix, Value bias) {
  const Value y = Dot(x, matrix, {{x.rank() - 1}, {0}});
  return y + Broadcast(bias, y.dims(), {y.rank() - 1});
}

// Maps the inputs [steps, B, features] to the states after each step. The gates are in the order reset, update, new.
Value GruStates(Value inputs, Value initial, int layer, LayerScope& scope) {
  const int64_t hidden = initial.dims()[1];
  const auto weights = [&](const char* name, const Dims& dims) {
    return scope.Weights({.suffix = absl::StrCat(name, "_l", layer),
                          .dims = dims,
                          .initializer = UniformAroundZero(1 / std::sqrt(hidden)),
                          .is_matrix = dims.size() == 2,
                          .thaws = false});
  };
  const Value input_matrix = weights("ih_matrix", {inputs.dims()[2], 3 * hidden});
  const Value state_matrix = weights("hh_matrix", {hidden, 3 * hidden});
  const Value input_bias = weights("ih_bias", {3 * hidden}), state_bias = weights("hh_bias", {3 * hidden});

  ScanBuilder scan(scope.builder(), inputs.dims()[0], /*reverse=*/false);
  const Value state = scan.Carry(initial);
  const Dims gates(3, hidden);
  const Values of_input = Split(scan.Scanned(Affine(inputs, input_matrix, input_bias)), 1, gates);
  const Value matrix = scan.Invariant(state_matrix), bias = scan.Invariant(state_bias);
  const Values of_state = Split(Affine(state, matrix, bias), 1, gates);
  const Value reset = Logistic(of_input[0] + of_state[0]), update = Logistic(of_input[1] + of_state[1]);
  const Value candidate = Tanh(of_input[2] + reset * of_state[2]);
  const Value next = candidate + update * (state - candidate);
  return scan.Finish({next}, {next})[1];
}

WEFT_LAYER(GRU)(const auto& params, LayerScope& scope) {
  const Value sequence = scope.InputOfRank(0, 2, 2, "a sequence [steps, features]"), initial = scope.Input(1);
  const int64_t hidden = scope.Positive("hidden_size", static_cast<int64_t>(params.hidden_size()));
  const int64_t layers =
      params.has_num_layers() ? scope.Positive("num_layers", static_cast<int64_t>(params.num_layers().value())) : 1;
  if (SampleDims(initial) != Dims{layers, hidden}) {
    throw scope.FailOnInputs(absl::StrCat("needs the initial states [num_layers, hidden_size], which is ",
                                          ToString(Dims{layers, hidden}), ", but got ", SampleShape(initial)),
                             {1});
  }
  Value states = Transpose(sequence, {1, 0, 2});
  int layer = 0;
  for (const Value own : Split(initial, 1, Dims(layers, 1)))
    states = GruStates(states, Reshape(own, {kBatch, hidden}), layer++, scope);
  return Transpose(states, {1, 0, 2});
}

}  // namespace
}  // namespace weft::compiler
