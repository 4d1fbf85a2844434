// Activations and regularizers.

#include "compiler/model/layers/lowerings/idioms.h"
#include "compiler/model/layers/registry.h"

namespace weft::compiler {
namespace {

using namespace ir;

WEFT_LAYER(Identity)(const auto&, LayerScope& scope) { return scope.Input(); }

WEFT_LAYER(Relu)(const auto&, LayerScope& scope) { return Apply(ScalarOp::kRelu, {scope.Input()}); }

WEFT_LAYER(LeakyRelu)(const auto& params, LayerScope& scope) {
  const Value x = scope.Input();
  return Select(x > 0, x, (params.negative_slope() == 0 ? 0.01 : params.negative_slope()) * x);
}

WEFT_LAYER(Elu)(const auto& params, LayerScope& scope) {
  return Elu(scope.Input(), params.alpha() == 0 ? 1 : params.alpha());
}

Axes SoftmaxAxes(const std::string& mode, const LayerScope& scope) {
  if (mode == "channel") return {1};
  if (!mode.empty() && mode != "instance") throw scope.FailOnChoice("softmax_mode", mode, {"instance", "channel"});
  return SampleAxes(scope.Input());
}

WEFT_LAYER(LogSoftmax)(const auto& params, LayerScope& scope) {
  return LogSoftmax(scope.Input(), SoftmaxAxes(params.softmax_mode(), scope));
}

WEFT_LAYER(ChannelwiseSoftmax)(const auto& params, LayerScope& scope) {
  const Value x = scope.Input();
  const int dim = scope.SignedSampleAxis("dim", params.dim());
  return Softmax(x, params.single_dim_mode() ? Axes{dim} : OtherAxes({0, dim}, x.rank()));
}

WEFT_LAYER(Softmax)(const auto& params, LayerScope& scope) {
  return Softmax(scope.Input(), SoftmaxAxes(params.softmax_mode(), scope));
}

// A negative keep_prob turns dropout off.
double KeepProbability(double keep, const LayerScope& scope) {
  if (keep == 0 || !(keep <= 1)) {
    throw scope.FailAt("keep_prob", absl::StrCat("needs a keep_prob above 0 and at most 1, but it is ", keep));
  }
  return keep < 0 ? 1 : keep;
}

WEFT_LAYER(Dropout)(const auto& params, LayerScope& scope) {
  const Value x = scope.Input();
  const double keep = KeepProbability(params.keep_prob(), scope);
  if (!scope.training() || keep == 1) return x;
  const Value chance = scope.Perturbed(keep);
  return Where(scope.RandomUniform(x.dims()) < chance, x * (1 / chance));
}

WEFT_LAYER(SeluDropout)(const auto& params, LayerScope& scope) {
  const Value x = scope.Input();
  const double keep = KeepProbability(params.keep_prob(), scope);
  if (!scope.training() || keep == 1) return x;
  const bool has_own_constants = params.alpha() != 0 && params.scale() != 0;
  const double dropped = has_own_constants ? -params.scale() * params.alpha() : -kSeluScale * kSeluAlpha;
  const double scale = 1 / std::sqrt(keep + dropped * dropped * keep * (1 - keep));
  return scale * Select(scope.RandomUniform(x.dims()) < keep, x, dropped) - scale * dropped * (1 - keep);
}

}  // namespace
}  // namespace weft::compiler
