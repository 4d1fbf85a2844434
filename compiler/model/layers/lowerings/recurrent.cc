// Layers that run a stack of cells over a whole sequence.

#include <utility>

#include "base/spelling.h"
#include "compiler/model/layers/parallel_in_time.h"
#include "compiler/model/layers/probes.h"
#include "compiler/model/layers/registry.h"
#include "proto/limits.h"

namespace weft::compiler {
namespace {

using namespace ir;

constexpr size_t kWeightsPerLayer = 4;

// A stack's operands, with time first. Lists have all of the first layer's values, then the second's.
struct Stack {
  Cell cell;
  Value inputs;    // [steps, B, features]
  Value present;   // [steps, B]: 1 within a sample's length, else 0. Absent if all have every step.
  Values initial;  // Each [B, size].
  Values weights;  // For each layer the matrices of the input and of the state, then their biases.

  size_t layers() const { return weights.size() / kWeightsPerLayer; }
  Values OfLayer(const Values& list, size_t layer) const {
    return Range(list, list.size() / layers() * layer, list.size() / layers() * (layer + 1));
  }
};

struct Solved {
  Value outputs;  // Of the last layer: [steps, B, size].
  Values last;    // Like `Stack::initial`.
};

Value WherePresent(Value present, Value sequence) {
  return present ? Where(Broadcast(present, sequence.dims(), {0, 1}) > 0, sequence) : sequence;
}

// Past its length a sample keeps its states. A coarse step that covers its end changes them in part.
Values StepOfLayer(const Cell& cell, const Values& states, Value of_input, Value of_output, Value present,
                   Stride stride = {}) {
  Values next = Advance(cell, states, of_input, of_output, stride);
  for (size_t i = 0; present && i < next.size(); ++i) {
    const Value share = Broadcast(present, next[i].dims(), {0});
    next[i] = share * next[i] + (1 - share) * states[i];
  }
  return next;
}

// One layer after the other, so that each takes the product of all its inputs at once.
Solved SolveInOrder(const Stack& stack, const LayerScope& scope) {
  const int64_t steps = stack.inputs.dims()[0];
  Solved solved = {stack.inputs, {}};
  for (size_t layer = 0; layer < stack.layers(); ++layer) {
    const Values weights = stack.OfLayer(stack.weights, layer), initial = stack.OfLayer(stack.initial, layer);
    const auto use_of = [&](size_t matrix) {
      return LinearUse{.kind = LinearUse::Kind::kRecurrent,
                       .place = static_cast<int>(layer * kWeightsPerLayer + matrix),
                       .gates = stack.cell.gates()};
    };
    ScanBuilder scan(stack.inputs.builder(), steps, /*reverse=*/false);
    Values states;
    for (const Value state : initial) states.push_back(scan.Carry(state));
    const Value of_inputs = Probed(scope, use_of(0), WherePresent(stack.present, solved.outputs),
                                   Affine(solved.outputs, weights[0], weights[2]));
    const Value of_input = scan.Scanned(of_inputs), probe = NewProbe(scope, use_of(1), of_inputs.type());
    const Value matrix = scan.Invariant(weights[1]), bias = scan.Invariant(weights[3]);
    const Value present = stack.present ? scan.Scanned(stack.present) : Value();
    const Value of_output = AddPresent(Affine(states[0], matrix, bias), probe ? scan.Scanned(probe) : Value());
    const Values next = StepOfLayer(stack.cell, states, of_input, of_output, present);
    const Values results = scan.Finish(next, {next[0]});
    solved = {results.back(), Joined(solved.last, Range(results, 0, next.size()))};
    if (probe)
      ShowInputs(scope, WherePresent(stack.present,
                                     Concatenate({Unsqueeze(initial[0]), Slice(solved.outputs, 0, 0, steps - 1)}, 0)));
  }
  return solved;
}

// One step through all layers, as a parallel scan takes it.
std::shared_ptr<const Function> StepOfStack(const Stack& stack, Stride stride) {
  Builder body;
  body.set_origin(stack.inputs.builder().origin());
  const auto slice_of = [&](Value x) { return body.Parameter({x.dtype(), Pick(x.dims(), AxisRange(1, x.rank()))}); };
  Values states, all_weights, next;
  for (const Value initial : stack.initial) states.push_back(body.Parameter(initial.type()));
  Value input = slice_of(stack.inputs);
  const Value present = stack.present ? slice_of(stack.present) : Value();
  for (const Value weights : stack.weights) all_weights.push_back(body.Parameter(weights.type()));
  for (size_t layer = 0; layer < stack.layers(); ++layer) {
    const Values weights = stack.OfLayer(all_weights, layer);
    const Values before = stack.OfLayer(states, layer);
    const Value of_input = Affine(input, weights[0], weights[2]), of_output = Affine(before[0], weights[1], weights[3]);
    const Values own = StepOfLayer(stack.cell, before, of_input, of_output, present, stride);
    input = own[0];
    next = Joined(next, own);
  }
  return body.FinishBody(next);
}

Solved SolveInParallel(const Stack& stack, const lbann_data::ParallelInTime& settings, const LayerScope& scope) {
  if (scope.model().probes != nullptr)
    throw scope.FailAt("parallel_in_time", "is parallel in time, which KFAC does not support")
        .Hint("name it in disable_layers");
  ParallelScanAttr scan = ReadParallelInTime(
      settings, stack.inputs.dims()[0], [&](Stride stride) { return StepOfStack(stack, stride); }, scope);
  const Values scanned = stack.present ? Values{stack.inputs, stack.present} : Values{stack.inputs};
  scan.carried = static_cast<int>(stack.initial.size());
  scan.scanned = static_cast<int>(scanned.size());
  const Values results =
      scope.builder().Emit(Opcode::kParallelScan, Joined(Joined(stack.initial, scanned), stack.weights), scan);
  return {results[2 * scan.carried - stack.cell.states()], Range(results, 0, scan.carried)};
}

void CheckParents(const Cell& cell, bool has_lengths, const LayerScope& scope) {
  const int least = has_lengths ? 2 : 1, most = least + cell.states();
  if (scope.input_count() == least || scope.input_count() == most) return;
  throw scope
      .Fail(absl::StrCat("takes a sequence, optionally ",
                         cell.states() == 1 ? "its initial states" : "both its initial states",
                         has_lengths ? ", and the lengths" : "", ", but has ", Counted(scope.input_count(), "parent")))
      .Hint(has_lengths ? "a parent that is named twice counts once"
                        : "set has_lengths if the last parent gives the lengths; one that is named twice counts once");
}

Values InitialStates(const Cell& cell, int64_t layers, int64_t size, bool are_given, const LayerScope& scope) {
  Values initial(layers * cell.states(), scope.builder().Constant({scope.dtype(), {kBatch, size}}, 0));
  for (int state = 0; are_given && state < cell.states(); ++state) {
    const Value all = scope.Input(1 + state);
    if (SampleDims(all) != Dims{layers, size}) {
      throw scope.FailOnInputs(absl::StrCat("needs the initial states [num_layers, hidden_size], which is ",
                                            ToString(Dims{layers, size}), ", but got ", SampleShape(all)),
                               {1 + state});
    }
    const Values pieces = Split(all, 1, Dims(layers, 1));
    for (int64_t layer = 0; layer < layers; ++layer)
      initial[layer * cell.states() + state] = Reshape(pieces[layer], {kBatch, size});
  }
  return initial;
}

Values StackWeights(const Cell& cell, int64_t layers, int64_t features, int64_t size, LayerScope& scope) {
  Values weights;
  for (int64_t layer = 0; layer < layers; ++layer) {
    const auto add = [&](const char* name, const Dims& dims) {
      weights.push_back(scope.Weights(
          {.suffix = absl::StrCat(name, "_l", layer), .dims = dims, .is_matrix = dims.size() == 2, .thaws = false}));
    };
    const int64_t width = ElementCount({cell.gates(), size});
    add("ih_matrix", {layer == 0 ? features : size, width});
    add("hh_matrix", {size, width});
    add("ih_bias", {width});
    add("hh_bias", {width});
  }
  return weights;
}

// [B, states, layers, size], less the axis of the states if there is only one.
Value FinalStates(const Cell& cell, const Values& last) {
  const int64_t size = last[0].dims()[1], layers = std::ssize(last) / cell.states();
  const Value all = Concatenate(last, 1);
  if (cell.states() == 1) return Reshape(all, {kBatch, layers, size});
  return Transpose(Reshape(all, {kBatch, layers, cell.states(), size}), {0, 2, 1, 3});
}

Value LowerStack(const Cell& cell, const auto& params, LayerScope& scope) {
  const std::vector<std::string> outputs = {"sequence", "last", "states"};
  const std::string output = params.output().empty() ? outputs[0] : params.output();
  if (std::ranges::count(outputs, output) == 0) throw scope.FailOnChoice("output", output, outputs);
  CheckParents(cell, params.has_lengths(), scope);
  const Value sequence = scope.InputOfRank(0, 2, 2, "a sequence [steps, features]");
  if (sequence.dims()[1] == 0)
    throw scope.FailOnInputs("needs a sequence of at least 1 step, but got " + SampleShape(sequence), {0});
  const int64_t size = scope.Positive("hidden_size", static_cast<int64_t>(params.hidden_size()));
  const int64_t layers =
      params.has_num_layers() ? scope.Positive("num_layers", static_cast<int64_t>(params.num_layers().value())) : 1;
  if (std::cmp_greater(layers, proto::kMostLayers)) {
    throw scope.FailAt("num_layers",
                       absl::StrCat("needs a num_layers of at most ", proto::kMostLayers, ", but it is ", layers));
  }

  Value present;
  if (params.has_lengths()) {
    const Value lengths = Reshape(scope.InputOfSize(scope.input_count() - 1, 1, "a sample's length"), {kBatch});
    const Type type = {scope.dtype(), {sequence.dims()[1], kBatch}};
    present = Cast(Iota(scope.builder(), type, 0) < Broadcast(lengths, type.dims, {1}), type.dtype);
  }
  const Stack stack = {cell, WherePresent(present, Transpose(sequence, {1, 0, 2})), present,
                       InitialStates(cell, layers, size, scope.input_count() > (present ? 2 : 1), scope),
                       StackWeights(cell, layers, sequence.dims()[2], size, scope)};
  const Solved solved = params.has_parallel_in_time() ? SolveInParallel(stack, params.parallel_in_time(), scope)
                                                      : SolveInOrder(stack, scope);
  if (output == "states") return FinalStates(cell, solved.last);
  if (output == "last") return stack.OfLayer(solved.last, layers - 1)[0];
  return Transpose(WherePresent(present, solved.outputs), {1, 0, 2});
}

WEFT_LAYER(GRU)(const auto& params, LayerScope& scope) {
  constexpr proto::Range kPositive = {std::numeric_limits<double>::min(), proto::kLargest, "positive"};
  Cell cell = {Cell::Kind::kGru};
  if (params.has_implicit_step()) cell.implicit_step = scope.InRange("implicit_step", kPositive);
  return LowerStack(cell, params, scope);
}

WEFT_LAYER(LSTM)(const auto& params, LayerScope& scope) { return LowerStack({Cell::Kind::kLstm}, params, scope); }

}  // namespace
}  // namespace weft::compiler
