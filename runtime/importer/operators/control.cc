// Branches, loops and sequences, all of which are written out.

#include <algorithm>

#include "runtime/importer/arithmetic.h"
#include "runtime/importer/operators/operators.h"
#include "runtime/importer/views.h"

namespace weft::importer {
namespace {

Value TensorIn(const Value& x) {
  if (x.node == nullptr) throw Refusal("needs a tensor where it gets none");
  if (x.modulus != 0) RefuseMixing();
  return x;
}

Results If(Call& call) {
  const onnx::GraphProto &yes = call.Graph("then_branch"), &no = call.Graph("else_branch");
  if (!call[0].node->varies) return call.Run(NumberOf(call[0]) != 0 ? yes : no, {});
  Values results = call.Run(yes, {});
  const Values others = call.Run(no, {});
  for (size_t i = 0; i < results.size(); ++i) {
    if (i >= others.size() || TensorIn(results[i]).dims != TensorIn(others[i]).dims)
      throw Refusal("has branches whose results differ in their dims");
    results[i] = Where(Reshape(call[0], {}), results[i], others[i]);
  }
  return results;
}

// The values that a loop carries, and those that it collects.
class Rounds {
 public:
  Rounds(Values initial, int outputs)
      : carried_(std::move(initial)), collected_(std::max<int64_t>(outputs - std::ssize(carried_), 0)) {}

  const Values& carried() const { return carried_; }
  std::vector<Values>& collected() { return collected_; }

  void Take(const Values& results) {
    if (results.size() != carried_.size() + collected_.size())
      throw Refusal("has a body with another number of results");
    std::copy_n(results.begin(), carried_.size(), carried_.begin());
    for (size_t i = 0; i < collected_.size(); ++i) collected_[i].push_back(TensorIn(results[carried_.size() + i]));
  }

 private:
  Values carried_;
  std::vector<Values> collected_;
};

Results Loop(Call& call) {
  const onnx::GraphProto& body = call.Graph("body");
  Network& network = call.network();
  Rounds rounds(call.InputsFrom(2), body.output_size() - 1);
  const int64_t most = call.Has(0) ? IntegerOf(call[0]) : INT64_MAX;
  Value goes_on = call.Has(1) ? call[1] : Constant(network, {}, {1}, Type::kBool);
  for (int64_t round = 0; round < most && NumberOf(goes_on) != 0; ++round) {
    Values arguments = {Reshape(ListOf(network, {round}), {}), goes_on};
    std::ranges::copy(rounds.carried(), std::back_inserter(arguments));
    const Values results = call.Run(body, arguments);
    if (results.empty()) throw Refusal("has a body without a condition");
    if (call.Has(1)) goes_on = TensorIn(results[0]);
    rounds.Take({results.begin() + 1, results.end()});
  }
  Values results = rounds.carried();
  for (const Values& steps : rounds.collected()) results.push_back(Stack(steps, 0));
  return results;
}

Results Scan(Call& call) {
  const onnx::GraphProto& body = call.Graph("body");
  const Values inputs = call.Tensors();
  const auto scanned = static_cast<int>(call.Int("num_scan_inputs"));
  if (call.opset() < 9 || scanned < 1 || scanned > call.size()) throw Refusal("needs opset 9, and inputs to scan");
  Rounds rounds({inputs.begin(), inputs.end() - scanned}, body.output_size());
  const auto collected = static_cast<int>(rounds.collected().size());
  const Dims axes = call.IntsPerAxis("scan_input_axes", scanned, 0, -16),
             reverses = call.IntsPerAxis("scan_input_directions", scanned, 0, 0);
  std::vector<Values> slices;
  for (int i = 0; i < scanned; ++i) {
    const Value& x = inputs[inputs.size() - scanned + i];
    slices.push_back(Unstack(x, x.Axis(axes[i])));
    if (reverses[i] != 0) std::ranges::reverse(slices.back());
    if (slices.back().size() != slices[0].size()) throw Refusal("scans inputs of different lengths");
  }
  for (size_t step = 0; step < slices[0].size(); ++step) {
    Values arguments = rounds.carried();
    for (const Values& steps : slices) arguments.push_back(steps[step]);
    rounds.Take(call.Run(body, arguments));
  }
  const Dims places = call.IntsPerAxis("scan_output_axes", collected, 0, -16),
             prepends = call.IntsPerAxis("scan_output_directions", collected, 0, 0);
  Values results = rounds.carried();
  for (int i = 0; i < collected; ++i) {
    Values& steps = rounds.collected()[i];
    if (steps.empty()) throw Refusal("scans no steps");
    if (prepends[i] != 0) std::ranges::reverse(steps);
    results.push_back(Stack(steps, Unsqueeze(steps[0], 0).Axis(places[i])));
  }
  return results;
}

Value SequenceOf(const Call& call, Values items) {
  call.network().Spend(8 * std::ssize(items));
  return {.items = std::make_shared<const Values>(std::move(items))};
}

// Where in the sequence that input points, if it is there. `most` is the last place that it may name.
int64_t PlaceIn(const Call& call, int input, int64_t most) {
  int64_t place = call.Has(input) ? IntegerOf(call[input]) : most;
  if (place < 0) place += std::ssize(call.Sequence(0));
  if (place < 0 || place > most) throw Refusal("names a place beyond its sequence");
  return place;
}

Results SequenceInsert(Call& call) {
  Values items = call.Sequence(0);
  items.insert(items.begin() + PlaceIn(call, 2, std::ssize(items)), call[1]);
  return SequenceOf(call, items);
}

Results SequenceErase(Call& call) {
  Values items = call.Sequence(0);
  items.erase(items.begin() + PlaceIn(call, 1, std::ssize(items) - 1));
  return SequenceOf(call, items);
}

Results SplitToSequence(Call& call) {
  const Value& x = call[0];
  const int axis = x.Axis(call.Int("axis", 0));
  if (!call.Flag("keepdims", true) && !call.Has(1)) return SequenceOf(call, Unstack(x, axis));
  if (call.Has(1) && call[1].rank() > 0) return SequenceOf(call, Split(x, axis, IntegersOf(call[1])));
  const int64_t each = call.Has(1) ? IntegerOf(call[1]) : 1;
  if (each < 1) throw Refusal("cuts pieces of ", each);
  call.network().Spend(64 * (x.dims[axis] / each));
  Dims sizes(x.dims[axis] / each, each);
  if (x.dims[axis] % each != 0) sizes.push_back(x.dims[axis] % each);
  return SequenceOf(call, Split(x, axis, sizes));
}

Results ConcatFromSequence(Call& call) {
  const Values& items = call.Sequence(0);
  if (items.empty()) throw Refusal("joins nothing");
  const int64_t axis = call.Int("axis");
  return call.Flag("new_axis") ? Stack(items, Unsqueeze(items[0], 0).Axis(axis))
                               : Concatenate(items, items[0].Axis(axis));
}

}  // namespace

Operators ControlOperators() {
  return {
      {"If", If},
      {"Loop", Loop},
      {"Scan", Scan},
      {"SequenceEmpty",
       [](Call& call) -> Results {
         call.Ignore({"dtype"});
         return SequenceOf(call, {});
       }},
      {"SequenceConstruct", [](Call& call) -> Results { return SequenceOf(call, call.Tensors()); }},
      {"SequenceLength",
       [](Call& call) -> Results { return Reshape(ListOf(call.network(), {std::ssize(call.Sequence(0))}), {}); }},
      {"SequenceAt",
       [](Call& call) -> Results { return call.Sequence(0)[PlaceIn(call, 1, std::ssize(call.Sequence(0)) - 1)]; }},
      {"SequenceInsert", SequenceInsert},
      {"SequenceErase", SequenceErase},
      {"SplitToSequence", SplitToSequence},
      {"ConcatFromSequence", ConcatFromSequence},
  };
}

}  // namespace weft::importer
