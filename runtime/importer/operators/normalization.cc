#include "proto/schema/layers.pb.h"
#include "runtime/importer/arithmetic.h"
#include "runtime/importer/operators/operators.h"
#include "runtime/importer/views.h"

namespace weft::importer {
namespace {

// A vector that broadcasts along axis 1 of `x`.
Value AlongChannels(const Value& vector, const Value& x) {
  return Reshape(vector, Joined({vector.size()}, Dims(x.rank() - x.Axis(1) - 1, 1)));
}

bool CanBeWeights(const Call& call, int first, int end, const Dims& dims) {
  for (int input = first; input < end; ++input) {
    if (call[input].node->varies || call[input].dims != dims) return false;
  }
  return true;
}

Results BatchNormalization(Call& call) {
  call.Ignore({"training_mode", "is_test"});  // The layer follows the pass that it is in.
  if (!call.Flag("spatial", true)) throw Refusal("normalizes each entry by itself");
  const Value& x = call[0];
  const double epsilon = call.Float("epsilon", 1e-5), decay = call.Float("momentum", 0.9);
  if (!CanBeWeights(call, 1, 5, {x.dims[x.Axis(1)]}) || epsilon == 0) {
    const auto input = [&](int index) { return AlongChannels(call[index], x); };
    return (x - input(3)) * Apply<lbann_data::RsqrtOperator>(input(4) + epsilon) * input(1) + input(2);
  }
  lbann_data::Layer::BatchNormalization layer;
  layer.set_epsilon(epsilon);
  layer.set_decay(std::max(decay, 1e-30));  // 0 would mean the default.
  layer.set_statistics_group_size(-1);
  layer.set_as_in_pytorch(true);
  const Nodes weights = {AsWeights(call[1], "weight"), AsWeights(call[2], "bias"), AsWeights(call[3], "running_mean"),
                         AsWeights(call[4], "running_var")};
  // All items of a sample share the statistics.
  const Value channels_first = MoveAxis(Whole(x, 1), 1, 0);
  const Dims own = channels_first.SampleDims();
  const Node* input = NodeAs(channels_first, own[1] == 1 ? Joined({own[0]}, Range(own, 2, x.rank())) : own);
  return MoveAxis(channels_first.With(call.network().Layer(layer, {input}, weights)), 0, 1);
}

// The node of `x` with those last axes as they are, and all before them as one.
const Node* WithLastAxes(const Value& x, int first) {
  const Dims last = Range(x.dims, first, x.rank());
  const Dims& present = x.node->dims;
  if (present.size() >= last.size() && std::equal(last.rbegin(), last.rend(), present.rbegin())) return x.node;
  return NodeAs(x, Joined({Count(Range(x.SampleDims(), 0, first))}, last));
}

Value WholeFrom(Value x, int first) {
  for (int axis = first; axis < x.rank(); ++axis) x = Whole(x, axis);
  return x;
}

// A scale of constant ones is how an exporter says that there is none.
bool TakesAsWeights(const Call& call, int input, const Dims& dims) {
  return call.Has(input) && CanBeWeights(call, input, input + 1, dims) && call[input].node->IsStored() &&
         call[input].node->role != Role::kFixed;
}

Results LayerNormalization(Call& call) {
  call.Ignore({"stash_type"});
  const int first = call[0].Axis(call.Int("axis", -1));
  const Value x = WholeFrom(call[0], first);
  const Dims dims = Range(x.dims, first, x.rank()), axes = AxesFrom(first, x.rank());
  lbann_data::Layer::LayerNorm layer;
  layer.set_start_dim(first - x.rank());
  layer.mutable_epsilon()->set_value(call.Float("epsilon", 1e-5));
  layer.set_scale(TakesAsWeights(call, 1, dims));
  layer.set_bias(layer.scale() && TakesAsWeights(call, 2, dims));
  Nodes weights;
  if (layer.scale()) weights.push_back(AsWeights(call[1], "weight"));
  if (layer.bias()) weights.push_back(AsWeights(call[2], "bias"));
  Value y = x.With(call.network().Layer(layer, {WithLastAxes(x, first)}, weights));
  if (!layer.scale()) y = y * call[1];
  if (!layer.bias() && call.Has(2)) y = y + call[2];
  if (!call.Wants(1) && !call.Wants(2)) return y;
  const Value mean = Mean(x, axes), centred = x - mean;
  return Values{y, mean, Apply<lbann_data::RsqrtOperator>(Mean(centred * centred, axes) + layer.epsilon().value())};
}

Results RmsNormalization(Call& call) {
  call.Ignore({"stash_type"});
  const int first = call[0].Axis(call.Int("axis", -1));
  const Value x = WholeFrom(call[0], first);
  lbann_data::Layer::RMSNorm layer;
  layer.set_num_dims(x.rank() - first);
  layer.set_epsilon(call.Float("epsilon", 1e-5));
  layer.set_scale(TakesAsWeights(call, 1, Range(x.dims, first, x.rank())));
  const Value y = x.With(call.network().Layer(layer, {WithLastAxes(x, first)},
                                              layer.scale() ? Nodes{AsWeights(call[1], "weight")} : Nodes()));
  return layer.scale() ? y : y * call[1];
}

Value GroupsNormalized(Call& call, int64_t groups) {
  const Value& x = call[0];
  const int64_t channels = x.dims[x.Axis(1)];
  lbann_data::Layer::GroupNorm layer;
  layer.set_num_groups(groups);
  layer.set_epsilon(call.Float("epsilon", 1e-5));
  layer.set_affine(TakesAsWeights(call, 1, {channels}) && TakesAsWeights(call, 2, {channels}));
  const Nodes weights = layer.affine() ? Nodes{AsWeights(call[1], "weight"), AsWeights(call[2], "bias")} : Nodes();
  Value y = ForEachItem(x, [&](const Node* item) { return call.network().Layer(layer, {item}, weights); });
  if (layer.affine()) return y;
  // Opset 18 has a scale and a bias for each group.
  const int64_t factors = std::max<int64_t>(call[1].size(), 1);
  const Value grouped = factors == channels ? y : Reshape(y, {y.dims[0], factors, y.size() / y.dims[0] / factors});
  return Reshape(grouped * AlongChannels(call[1], grouped) + AlongChannels(call[2], grouped), y.dims);
}

Results LocalResponse(Call& call) {
  lbann_data::Layer::LocalResponseNormalization layer;
  layer.set_window_width(call.Int("size"));
  if (layer.window_width() % 2 == 0) throw Refusal("has a window of an even size");
  layer.set_lrn_alpha(call.Float("alpha", 1e-4));
  layer.set_lrn_beta(call.Float("beta", 0.75));
  layer.set_lrn_k(call.Float("bias", 1));
  return ForEachItem(call[0], [&](const Node* item) { return call.network().Layer(layer, {item}); });
}

Results MeanVariance(Call& call) {
  const Dims axes = AxesOf(call[0], call.Ints("axes", {0, 2, 3}));
  const Value centred = call[0] - Mean(call[0], axes);
  return centred / (Apply<lbann_data::SqrtOperator>(Mean(centred * centred, axes)) + 1e-9);
}

}  // namespace

Operators NormalizationOperators() {
  return {
      {"BatchNormalization", BatchNormalization},
      {"LayerNormalization", LayerNormalization},
      {"RMSNormalization", RmsNormalization},
      {"InstanceNormalization",
       [](Call& call) -> Results { return GroupsNormalized(call, call[0].dims[call[0].Axis(1)]); }},
      {"GroupNormalization",
       [](Call& call) -> Results {
         call.Ignore({"stash_type"});
         return GroupsNormalized(call, call.Int("num_groups"));
       }},
      {"LRN", LocalResponse},
      {"MeanVarianceNormalization", MeanVariance},
  };
}

}  // namespace weft::importer
