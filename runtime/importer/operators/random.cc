// Dropout and noise. They follow the trainer's seed, and not the node's.

#include "proto/schema/layers.pb.h"
#include "runtime/importer/arithmetic.h"
#include "runtime/importer/operators/operators.h"

namespace weft::importer {
namespace {

Results Dropout(Call& call) {
  call.Ignore({"seed", "is_test"});
  const Value& x = call[0];
  const double usual = call.Float("ratio", 0.5);
  // Before opset 12 the file does not say which pass it is for.
  const bool drops = call.opset() < 12 ? !call.Wants(1) : call.Has(2) && NumberOf(call[2]) != 0;
  const double ratio = !drops ? 0 : (call.Has(1) ? NumberOf(call[1]) : usual);
  if (ratio == 0) return Values{x, Constant(call.network(), x.dims, {1}, Type::kBool)};
  if (!(ratio > 0) || ratio >= 1) throw Refusal("has the ratio ", ratio);
  lbann_data::Layer::Dropout dropout;
  dropout.set_keep_prob(1 - ratio);
  const Value each = GuessBatch(x);
  return each.With(call.network().RandomLayer(dropout, {each.node}));
}

// Noise with the dims of the first input, or else of the attribute `shape`.
template <class Layer>
Value Noise(Call& call, Layer layer) {
  call.Ignore({"seed"});
  const Value like = GuessBatch(call.Has(0) ? call[0] : Constant(call.network(), call.Ints("shape"), {0}));
  for (const int64_t dim : Squeezed(like.SampleDims())) layer.add_neuron_dims(dim);
  return like.With(call.network().RandomLayer(layer, {}))
      .As(TypeNumbered(call.Int("dtype", static_cast<int64_t>(like.type))));
}

Results NormalNoise(Call& call) {
  return Noise(call, lbann_data::Layer::Gaussian()) * call.Float("scale", 1) + call.Float("mean", 0);
}

Results UniformNoise(Call& call) {
  const double low = call.Float("low", 0);
  return Noise(call, lbann_data::Layer::Uniform()) * (call.Float("high", 1) - low) + low;
}

Results Bernoulli(Call& call) {
  const Value noise = Noise(call, lbann_data::Layer::Uniform());
  return Less(noise, call[0]).As(noise.type);
}

}  // namespace

Operators RandomOperators() {
  return {{"Dropout", Dropout},
          {"RandomNormal", NormalNoise},
          {"RandomNormalLike", NormalNoise},
          {"RandomUniform", UniformNoise},
          {"RandomUniformLike", UniformNoise},
          {"Bernoulli", Bernoulli}};
}

}  // namespace weft::importer
