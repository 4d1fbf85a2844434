// Operators that sum up, accumulate or rank along axes, and the losses.

#include <algorithm>
#include <cmath>

#include "proto/schema/layers.pb.h"
#include "runtime/importer/arithmetic.h"
#include "runtime/importer/operators/operators.h"
#include "runtime/importer/views.h"

namespace weft::importer {
namespace {

using lbann_data::AbsOperator, lbann_data::ExpOperator, lbann_data::LogOperator, lbann_data::SqrtOperator;

Value WithoutAxes(const Value& x, const Dims& axes) {
  Dims dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) dims.push_back(x.dims[axis]);
  }
  return Reshape(x, dims);
}

Value Largest(const Value& x, const Dims& axes) { return Reduce("max", x, axes); }
Value Smallest(const Value& x, const Dims& axes) { return Reduce("min", x, axes); }
Value Product(const Value& x, const Dims& axes) { return Reduce("product", x, axes); }
Value SumOfSquares(const Value& x, const Dims& axes) { return Sum(x * x, axes); }
Value SumOfMagnitudes(const Value& x, const Dims& axes) { return Sum(Apply<AbsOperator>(x), axes); }
Value LogOfSum(const Value& x, const Dims& axes) { return Apply<LogOperator>(Sum(x, axes)); }

// Its gradient at 0 is 0, as in PyTorch.
Value Length(const Value& x, const Dims& axes) {
  const Value square = SumOfSquares(x, axes), is_zero = Equal(square, 0);
  return Where(is_zero, Scalar(x, 0), Apply<SqrtOperator>(Where(is_zero, Scalar(x, 1), square)));
}

Value LogOfSumOfExp(const Value& x, const Dims& axes) {
  const Value top = Largest(Apply<lbann_data::Layer::StopGradient>(x), axes);
  const Value shift = Where(Less(Apply<AbsOperator>(top), HUGE_VAL), top, Scalar(x, 0));
  return LogOfSum(Apply<ExpOperator>(x - shift), axes) + shift;
}

template <Value (*kReduce)(const Value&, const Dims&), bool kMayBeFraction = false>
Results Reducing(Call& call) {
  const Value& x = call[0];
  Dims axes = AxesOf(x, call.IntsOrInput("axes", 1).value_or(Dims()));
  if (!call.Flag("noop_with_empty_axes") && axes.empty()) axes = AxesFrom(0, x.rank());
  const Value y = kMayBeFraction && !IsFloating(x.type) ? Truncate(kReduce(x, axes)) : kReduce(x, axes);
  return call.Flag("keepdims", true) ? y : WithoutAxes(y, axes);
}

// The first or last place along the axis where a boolean holds.
Value PlaceOf(const Value& holds, int axis, bool is_last = false) {
  const Value places = Iota(holds.network(), holds.dims[axis], axis, holds.rank());
  const Value none = Scalar(places, is_last ? 0 : static_cast<double>(holds.dims[axis] - 1));
  return Reduce(is_last ? "max" : "min", Where(holds, places, none), {axis});
}

template <Value (*kExtreme)(const Value&, const Dims&)>
Results PlaceOfExtreme(Call& call) {
  const int axis = call[0].Axis(call.Int("axis", 0));
  const Value place = PlaceOf(Equal(call[0], kExtreme(call[0], {axis})), axis, call.Flag("select_last_index"));
  return call.Flag("keepdims", true) ? place : Squeeze(place, axis);
}

Results TopK(Call& call) {
  call.Ignore({"sorted"});
  const Value& x = call[0];
  const int axis = x.Axis(call.Int("axis", -1));
  const int64_t count = call.Has(1) ? IntegerOf(call[1]) : call.Int("k");
  constexpr int64_t kMost = 1024;  // Each takes a pass over the entries.
  if (count < 1 || count > std::min(x.dims[axis], kMost))
    throw Refusal("takes ", count, " of ", x.dims[axis], " entries; weft takes 1 to ", kMost);
  const Value keys = call.Flag("largest", true) ? x : x * -1,
              places = Iota(call.network(), x.dims[axis], axis, x.rank());
  Value is_left = Constant(call.network(), {}, {1}, Type::kBool);
  Values found;
  for (int64_t i = 0; i < count; ++i) {
    const Value best = Largest(Where(is_left, keys, Scalar(keys, -HUGE_VAL)), {axis});
    found.push_back(PlaceOf(Equal(keys, best) * is_left, axis));
    is_left = is_left - Equal(found.back(), places);
  }
  const Value indices = Concatenate(found, axis);
  return Values{TakeAlong(x, indices, axis), indices};
}

// In as many steps as the axis has bits.
template <Value (*kCombine)(const Value&, const Value&), int kNeutral>
Results Cumulative(Call& call) {
  Value y = call[0];
  const int axis = y.Axis(IntegerOf(call[1]));
  const bool is_reverse = call.Flag("reverse");
  const auto shifted = [&](int64_t by) {
    const Value kept = Slice(y, axis, is_reverse ? by : 0, y.dims[axis] - (is_reverse ? 0 : by));
    Dims dims = y.dims;
    dims[axis] = by;
    const Value fill = Constant(call.network(), dims, {kNeutral}, y.type);
    return Concatenate(is_reverse ? Values{kept, fill} : Values{fill, kept}, axis);
  };
  if (call.Flag("exclusive")) y = shifted(1);
  for (int64_t by = 1; by < y.dims[axis]; by *= 2) y = kCombine(y, shifted(by));
  return y;
}

Value NegativeLogLikelihood(Call& call, const Value& logs) {
  Value labels = call[1], factor = Scalar(logs, 1);
  const int classes = logs.Axis(1);
  const std::optional<Value> is_ignored =
      call.HasAttribute("ignore_index") ? std::optional(Equal(labels, static_cast<double>(call.Int("ignore_index"))))
                                        : std::nullopt;
  if (is_ignored) labels = Where(*is_ignored, Scalar(labels, 0), labels);
  if (call.Has(2)) factor = Take(call[2], labels, call[2].Axis(0));
  if (is_ignored) factor = Where(*is_ignored, Scalar(logs, 0), factor);
  Value losses = Squeeze(TakeAlong(logs, Unsqueeze(labels, labels.Axis(0) + 1), classes), classes) * factor * -1;
  const std::string reduction = call.Choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return losses;
  const auto total = [&](const Value& x) {
    return Reshape(Sum(Expand(x, losses.dims), AxesFrom(0, losses.rank())), {});
  };
  return reduction == "sum" ? total(losses) : total(losses) / total(factor);
}

Results SoftmaxCrossEntropy(Call& call) {
  const Value logs = LogSoftmax(call[0], call[0].Axis(1));
  return Values{NegativeLogLikelihood(call, logs), logs};
}

Results LpNormalization(Call& call) {
  const Dims axes = {call[0].Axis(call.Int("axis", -1))};
  const int64_t order = call.Int("p", 2);
  if (order != 1 && order != 2) throw Refusal("has a p other than 1 and 2");
  return Apply<lbann_data::SafeDivideOperator>(call[0],
                                               order == 1 ? SumOfMagnitudes(call[0], axes) : Length(call[0], axes));
}

}  // namespace

Operators ReductionOperators() {
  return {
      {"ReduceSum", Reducing<Sum>},
      {"ReduceMean", Reducing<Mean>},
      {"ReduceMax", Reducing<Largest>},
      {"ReduceMin", Reducing<Smallest>},
      {"ReduceProd", Reducing<Product>},
      {"ReduceSumSquare", Reducing<SumOfSquares>},
      {"ReduceL1", Reducing<SumOfMagnitudes>},
      {"ReduceL2", Reducing<Length, true>},
      {"ReduceLogSum", Reducing<LogOfSum, true>},
      {"ReduceLogSumExp", Reducing<LogOfSumOfExp, true>},
      {"GlobalAveragePool", [](Call& call) -> Results { return Mean(call[0], AxesFrom(2, call[0].rank())); }},
      {"GlobalMaxPool", [](Call& call) -> Results { return Largest(call[0], AxesFrom(2, call[0].rank())); }},
      {"ArgMax", PlaceOfExtreme<Largest>},
      {"ArgMin", PlaceOfExtreme<Smallest>},
      {"TopK", TopK},
      {"CumSum", Cumulative<operator+, 0>},
      {"CumProd", Cumulative<operator*, 1>},
      {"LpNormalization", LpNormalization},
      {"NegativeLogLikelihoodLoss", [](Call& call) -> Results { return NegativeLogLikelihood(call, call[0]); }},
      {"SoftmaxCrossEntropyLoss", SoftmaxCrossEntropy},
  };
}

}  // namespace weft::importer
