#include <cmath>

#include "proto/schema/layers.pb.h"
#include "runtime/importer/arithmetic.h"
#include "runtime/importer/attention.h"
#include "runtime/importer/operators/operators.h"
#include "runtime/importer/views.h"

namespace weft::importer {
namespace {

Value Elu(const Value& x, double alpha) {
  if (alpha == 0) return Apply<lbann_data::Layer::Relu>(x);
  lbann_data::Layer::Elu elu;
  elu.set_alpha(alpha);
  return Apply(elu, {x});
}

Results LeakyRelu(Call& call) {
  lbann_data::Layer::LeakyRelu relu;
  relu.set_negative_slope(call.Float("alpha", 0.01));
  return relu.negative_slope() == 0 ? Apply<lbann_data::Layer::Relu>(call[0]) : Apply(relu, {call[0]});
}

Value HardSigmoid(const Value& x, double alpha, double beta) {
  lbann_data::ClampOperator clamp;
  clamp.set_max(1);
  return Apply(clamp, {x * alpha + beta});
}

Results Gelu(Call& call) {
  lbann_data::GeluOperator gelu;
  gelu.set_exact(call.Choice("approximate", {"none", "tanh"}) == "none");
  return Apply(gelu, {call[0]});
}

Results Shrink(Call& call) {
  const Value& x = call[0];
  const double bias = call.Float("bias", 0), limit = call.Float("lambd", 0.5);
  return Where(Less(x, -limit), x + bias, Where(Less(limit, x), x - bias, Scalar(x, 0)));
}

Value Hardmax(const Value& x, int axis) {
  const Value places = Iota(x.network(), x.dims[axis], axis, x.rank());
  const Value largest =
      Where(Equal(x, Reduce("max", x, {axis})), places, Scalar(places, static_cast<double>(x.dims[axis])));
  return Equal(Reduce("min", largest, {axis}), places).As(x.type);
}

// Before opset 13, these work on all axes from the one that they name.
template <Value (*kFunction)(const Value&, int)>
Results AlongAxis(Call& call) {
  const Value& x = call[0];
  if (call.opset() >= 13) return kFunction(x, x.Axis(call.Int("axis", -1)));
  const int axis = x.Axis(call.Int("axis", 1));
  return Reshape(kFunction(Reshape(x, Joined(Range(x.dims, 0, axis), {Count(Range(x.dims, axis, x.rank()))})), axis),
                 x.dims);
}

}  // namespace

Value LogSoftmax(const Value& x, int axis) {
  const Value whole = Whole(x, axis);
  if (x.size() > 0 && Count(whole.SampleDims()) == x.dims[axis])
    return whole.With(x.network().Layer(lbann_data::Layer::LogSoftmax(), {NodeAs(whole, {x.dims[axis]})}));
  const Value shifted = x - Reduce("max", Apply<lbann_data::Layer::StopGradient>(x), {axis});
  // The largest entry's 1 stays out of the sum, so that a small loss keeps its digits.
  const Value is_below = Less(shifted, 0).As(x.type);
  const Value terms =
      Where(is_below, Apply<lbann_data::ExpOperator>(shifted), Apply<lbann_data::Expm1Operator>(shifted));
  return shifted - Apply<lbann_data::Log1pOperator>(Sum(terms, {axis}) + (Sum(1 - is_below, {axis}) - 1));
}

Operators ActivationOperators() {
  using namespace lbann_data;
  return {
      {"Relu", Unary<lbann_data::Layer::Relu>},
      {"Sigmoid", Unary<LogisticOperator>},
      {"Softplus", Unary<SoftplusOperator>},
      {"Softsign", Unary<SoftsignOperator>},
      {"LeakyRelu", LeakyRelu},
      {"Gelu", Gelu},
      {"Shrink", Shrink},
      {"Elu", [](Call& call) -> Results { return Elu(call[0], call.Float("alpha", 1)); }},
      {"Selu",
       [](Call& call) -> Results {
         return Elu(call[0], call.Float("alpha", 1.6732632423543772)) * call.Float("gamma", 1.0507009873554805);
       }},
      {"Celu", [](Call& call) -> Results { return Elu(call[0] / call.Float("alpha", 1), 1) * call.Float("alpha", 1); }},
      {"PRelu", [](Call& call) -> Results { return Where(Less(0, call[0]), call[0], call[0] * call[1]); }},
      {"ThresholdedRelu",
       [](Call& call) -> Results { return Where(Less(call.Float("alpha", 1), call[0]), call[0], Scalar(call[0], 0)); }},
      {"HardSigmoid",
       [](Call& call) -> Results { return HardSigmoid(call[0], call.Float("alpha", 0.2), call.Float("beta", 0.5)); }},
      {"HardSwish", [](Call& call) -> Results { return call[0] * HardSigmoid(call[0], 1.0 / 6, 0.5); }},
      {"Mish", [](Call& call) -> Results { return call[0] * Apply<TanhOperator>(Apply<SoftplusOperator>(call[0])); }},
      {"Swish",
       [](Call& call) -> Results { return call[0] * Apply<LogisticOperator>(call[0] * call.Float("alpha", 1)); }},
      {"Softmax", AlongAxis<Softmax>},
      {"LogSoftmax", AlongAxis<LogSoftmax>},
      {"Hardmax", AlongAxis<Hardmax>},
  };
}

}  // namespace weft::importer
