// LSTM, GRU and RNN. PyTorch's cells become weft's layers, under PyTorch's names. Any other is written out step by
// step.

#include <absl/strings/ascii.h>

#include <algorithm>

#include "base/dims.h"
#include "proto/schema/layers.pb.h"
#include "runtime/importer/arithmetic.h"
#include "runtime/importer/operators/operators.h"
#include "runtime/importer/parameters.h"
#include "runtime/importer/products.h"
#include "runtime/importer/views.h"

namespace weft::importer {
namespace {

struct CellKind {
  Dims gates;  // ONNX's, in PyTorch's order.
  std::vector<std::string> activations;
  int states;
};

// One direction of a recurrent node.
class Recurrence {
 public:
  Recurrence(Call& call, const CellKind& kind, int direction, int directions, bool is_reverse)
      : call_(call),
        kind_(kind),
        is_reverse_(is_reverse),
        is_batch_first_(call.Flag("layout")),
        clip_(call.Float("clip", 0)),
        resets_product_(kind.gates.size() == 3 && call.Flag("linear_before_reset")) {
    if (call[0].rank() != 3 || call[2].rank() != 3) throw Refusal("needs a sequence and weights of 3 axes");
    x_ = Whole(Whole(TimeFirst(call[0]), 0), 2);
    size_ = call.Int("hidden_size", call[2].dims[2]);
    const int64_t width = std::ssize(kind.gates) * size_;
    const auto own = [&](int input, const Dims& dims) {
      const Dims all = Joined({directions}, dims);
      const Value given = !call.Has(input) ? Constant(call.network(), all, {0}, x_.type)
                                           : (input == 5 || input == 6 ? TimeFirst(call[input]) : call[input]);
      if (given.dims != all)
        throw Refusal("needs ", DescribeDims(all), " as input ", input, ", but gets ", DescribeDims(given.dims));
      return Squeeze(Slice(given, 0, direction, direction + 1), 0);
    };
    weights_ = {own(1, {width, x_.dims[2]}), own(2, {width, size_})};
    std::ranges::copy(Split(own(3, {2 * width}), 0, {width, width}), std::back_inserter(weights_));
    for (int state = 0; state < kind.states; ++state) states_.push_back(own(5 + state, {x_.dims[1], size_}));
    if (call.Has(7)) peepholes_ = Split(own(7, {3 * size_}), 0, Dims(3, size_));
    if (call.Has(4) && call[4].node->Splat() != static_cast<double>(x_.dims[0]))
      lengths_ = Reshape(call[4], {x_.dims[1], 1});
    ReadActivations(direction, directions);
    NameWeights();
  }

  // The outputs [steps, items, size], and the last states [items, size].
  Values Run() {
    const bool is_usual = activations_ == kind_.activations && clip_ == 0 && peepholes_.empty() &&
                          std::ranges::all_of(weights_, [](const Value& weights) { return weights.node->IsStored(); });
    return is_usual && (kind_.states == 2 || resets_product_) ? ByLayer() : ByStep();
  }

 private:
  Value TimeFirst(const Value& x) const { return is_batch_first_ ? Transpose(x, {1, 0, 2}) : x; }

  void ReadActivations(int direction, int directions) {
    const std::vector<std::string> named = call_.Texts("activations");
    const auto count = std::ssize(kind_.activations);
    if (!named.empty() && std::ssize(named) != count * directions) throw Refusal("has ", named.size(), " activations");
    activations_ = kind_.activations;
    for (int i = 0; i < count && !named.empty(); ++i)
      activations_[i] = absl::AsciiStrToLower(named[direction * count + i]);
    if (kind_.states == 2 && call_.Flag("input_forget")) throw Refusal("couples its input and forget gates");
  }

  // Puts the gates in PyTorch's order, and makes each constant a tensor of PyTorch's name. The layers of one module
  // come in order.
  void NameWeights() {
    Network& network = call_.network();
    for (Value& weights : weights_) {
      const Value by_gate = Reshape(weights, {std::ssize(kind_.gates), weights.size() / std::ssize(kind_.gates)});
      Values gates;
      for (const int64_t gate : kind_.gates) gates.push_back(Slice(by_gate, 0, gate, gate + 1));
      weights = Reshape(Concatenate(gates, 0), weights.dims);
    }
    if (std::ranges::any_of(weights_, [](const Value& weights) { return weights.node->varies; })) return;
    const std::string module = ModuleOf(call_.node()).empty() ? network.origin() : ModuleOf(call_.node());
    const auto name = [&](const char* stem, int layer) {
      return absl::StrCat(module, ".", stem, "_l", layer, is_reverse_ ? "_reverse" : "");
    };
    const auto is_taken = [&](int layer) {
      const Node* known = network.Find(name("weight_ih", layer));
      return known != nullptr && *known->numbers != *NumbersOf(weights_[0]);
    };
    int layer = 0;
    while (is_taken(layer)) ++layer;
    constexpr std::array kStems = {"weight_ih", "weight_hh", "bias_ih", "bias_hh"};
    for (size_t i = 0; i < kStems.size(); ++i) {
      const Role role = i < 2 || call_.Has(3) ? Role::kTrained : Role::kFixed;
      weights_[i].node = network.Stored(name(kStems.at(i), layer), weights_[i].dims, NumbersOf(weights_[i]), role);
    }
  }

  template <class Layer>
  const Node* Solve(const char* output, const Nodes& parents) const {
    Layer layer;
    layer.set_hidden_size(size_);
    layer.set_output(output);
    layer.set_has_lengths(static_cast<bool>(lengths_));
    Nodes weights;
    for (const Value& each : weights_) weights.push_back(each.node);
    return call_.network().Layer(layer, parents, weights);
  }

  // For a series [steps, features], its initial states, and its length.
  Values OfOneSeries(const Value& series, const Values& states, const Value& length) const {
    const auto in_order = [&](const Value& x) {
      if (!is_reverse_) return x;
      return length ? Take(x, length - 1 - Iota(x.network(), x.dims[0]), 0) : Reverse(x, 0);
    };
    Nodes parents = {NodeAs(in_order(series), series.dims)};
    if (std::ranges::any_of(states, [](const Value& state) { return state.node->Splat() != 0; })) {
      for (const Value& state : states) parents.push_back(NodeAs(state, {1, size_}));
    }
    if (length) parents.push_back(NodeAs(length, {1}));
    const auto solve = [&](const char* output, const Dims& dims) {
      using Layer = lbann_data::Layer;
      return Value{kind_.states == 2 ? Solve<Layer::LSTM>(output, parents) : Solve<Layer::GRU>(output, parents), dims,
                   x_.type};
    };
    Values results = Unstack(solve("states", {kind_.states, size_}), 0);
    results.insert(results.begin(), in_order(solve("sequence", {series.dims[0], size_})));
    return results;
  }

  Values ByLayer() const {
    const std::optional<Batch> by_item = x_.batch ? std::optional(Batch{0, x_.batch->inner}) : std::nullopt;
    const auto items_of = [&](const Value& x) { return Unstack(WithBatch(x, by_item).Sample(), 0); };
    const Values series = Unstack(x_.Sample(), 1), lengths = lengths_ ? items_of(lengths_) : Values(series.size());
    std::vector<Values> initial(series.size()), results(1 + states_.size());
    for (const Value& state : states_) {
      const Values items = items_of(state);
      for (size_t item = 0; item < series.size(); ++item) initial[item].push_back(items[item]);
    }
    for (size_t item = 0; item < series.size(); ++item) {
      const Values own = OfOneSeries(series[item], initial[item], lengths[item]);
      for (size_t i = 0; i < own.size(); ++i) results[i].push_back(own[i]);
    }
    Values stacked = {AmongSamples(Stack(results[0], 1), x_.batch)};
    for (size_t i = 1; i < results.size(); ++i) stacked.push_back(AmongSamples(Stack(results[i], 0), by_item));
    return stacked;
  }

  Value Activate(int which, Value x) const {
    if (clip_ != 0) x = Min(Max(x, -clip_), clip_);
    if (activations_[which] == "sigmoid") return Apply<lbann_data::LogisticOperator>(x);
    if (activations_[which] == "tanh") return Apply<lbann_data::TanhOperator>(x);
    if (activations_[which] == "relu") return Apply<lbann_data::Layer::Relu>(x);
    throw Refusal("has an activation other than Sigmoid, Tanh and Relu");
  }

  Value OfState(const Value& state) const { return MatMul(state, Transposed(weights_[1])) + weights_[3]; }
  Values Gates(const Value& x) const { return Split(x, 1, Dims(kind_.gates.size(), size_)); }

  Values Step(const Value& of_input, const Values& states) const {
    const Value& output = states[0];
    if (kind_.gates.size() == 1) return {Activate(0, of_input + OfState(output))};
    if (kind_.states == 1) {
      const Values fed = Gates(of_input), own = Gates(OfState(output));
      const Value reset = Activate(0, fed[0] + own[0]), update = Activate(0, fed[1] + own[1]);
      const Value fresh = Activate(1, fed[2] + (resets_product_ ? reset * own[2] : Gates(OfState(reset * output))[2]));
      return {(1 - update) * fresh + update * output};
    }
    const Values gates = Gates(of_input + OfState(output));
    const auto gate = [&](int which, int peephole, const Value& cell) {
      return Activate(0, peepholes_.empty() ? gates[which] : gates[which] + peepholes_[peephole] * cell);
    };
    const Value cell = gate(1, 2, states[1]) * states[1] + gate(0, 0, states[1]) * Activate(1, gates[2]);
    return {gate(3, 1, cell) * Activate(2, cell), cell};
  }

  Values ByStep() const {
    const Values of_inputs = Unstack(MatMul(x_, Transposed(weights_[0])) + weights_[2], 0);
    Values states = states_, outputs(of_inputs.size());
    for (Value& state : states) state = GuessBatch(state);
    for (size_t i = 0; i < of_inputs.size(); ++i) {
      const size_t step = is_reverse_ ? of_inputs.size() - 1 - i : i;
      const Values next = Step(of_inputs[step], states);
      const Value is_present = lengths_ ? Less(static_cast<double>(step), lengths_) : Scalar(x_, 1);
      for (size_t state = 0; state < next.size(); ++state)
        states[state] = Where(is_present, next[state], states[state]);
      outputs[step] = Where(is_present, next[0], Scalar(x_, 0));
    }
    states.insert(states.begin(), Stack(outputs, 0));
    return states;
  }

  Call& call_;
  const CellKind& kind_;
  bool is_reverse_, is_batch_first_;
  double clip_;
  bool resets_product_;
  Value x_, lengths_;
  int64_t size_ = 0;
  Values weights_, states_, peepholes_;
  std::vector<std::string> activations_;
};

Results Recur(Call& call, const CellKind& kind) {
  const std::string direction = call.Choice("direction", {"forward", "reverse", "bidirectional"});
  const int directions = direction == "bidirectional" ? 2 : 1;
  std::vector<Values> by_output(1 + kind.states);
  for (int each = 0; each < directions; ++each) {
    const Values own = Recurrence(call, kind, each, directions, each == 1 || direction == "reverse").Run();
    for (size_t i = 0; i < own.size(); ++i) by_output[i].push_back(own[i]);
  }
  Values results;
  for (const Values& parts : by_output) {
    const Value all = Stack(parts, results.empty() ? 1 : 0);
    results.push_back(call.Flag("layout") ? MoveAxis(all, all.rank() - 2, 0) : all);
  }
  return results;
}

}  // namespace

Operators RecurrentOperators() {
  return {{"LSTM", [](Call& call) { return Recur(call, {{0, 2, 3, 1}, {"sigmoid", "tanh", "tanh"}, 2}); }},
          {"GRU", [](Call& call) { return Recur(call, {{1, 0, 2}, {"sigmoid", "tanh"}, 1}); }},
          {"RNN", [](Call& call) { return Recur(call, {{0}, {"tanh"}, 1}); }}};
}

}  // namespace weft::importer
