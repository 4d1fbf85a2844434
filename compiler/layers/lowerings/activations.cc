// Activations and regularizers.

#include "compiler/layers/registry.h"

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
  const Value x = scope.Input();
  // The exponential never sees a positive value, whose overflow would turn the gradient into NaN.
  const Value negative_part = Apply(ScalarOp::kExpm1, {Select(x > 0, 0, x)});
  return Select(x > 0, x, (params.alpha() == 0 ? 1 : params.alpha()) * negative_part);
}

WEFT_LAYER(Softmax)(const auto& params, LayerScope& scope) {
  const Value x = scope.Input();
  const std::string& mode = params.softmax_mode();
  if (mode == "channel") return Softmax(x, {1});
  if (!mode.empty() && mode != "instance") throw scope.FailOnChoice("softmax_mode", mode, {"instance", "channel"});
  return Softmax(x, SampleAxes(x));
}

WEFT_LAYER(Dropout)(const auto& params, LayerScope& scope) {
  const Value x = scope.Input();
  const double keep = params.keep_prob();
  if (keep == 0 || !(keep <= 1)) {
    throw scope.FailAt("keep_prob", absl::StrCat("needs a keep_prob above 0 and at most 1, but it is ", keep));
  }
  if (!scope.training() || keep < 0 || keep == 1) return x;
  return Where(scope.RandomUniform(x.dims()) < keep, x * (1 / keep));
}

}  // namespace
}  // namespace weft::compiler
