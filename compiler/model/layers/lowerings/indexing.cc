// Layers that look up, place or order entries by their indices.

#include <cmath>
#include <limits>

#include "base/division.h"
#include "compiler/model/layers/lowerings/idioms.h"
#include "compiler/model/layers/registry.h"

namespace weft::compiler {
namespace {

using namespace ir;

Value Embed(const auto& params, WeightsRequest request, LayerScope& scope) {
  request.dims = {scope.Positive("num_embeddings", params.num_embeddings()),
                  scope.Positive("embedding_dim", params.embedding_dim())};
  request.is_matrix = request.has_stored_layout_in_torch = true;
  request.thaws = false;
  request.cut = scope.CutAlong(0);
  return Gather(scope.Weights(request), ToIndex(scope.Input()), 0);
}

Value EmbedWithPadding(const lbann_data::Layer::Embedding& params, LayerScope& scope) {
  const int64_t padding = params.has_padding_idx() ? params.padding_idx().value() : -1;
  if (padding < 0 || padding >= params.num_embeddings()) return Embed(params, {"weights", {}}, scope);
  const Value y = Embed(params, {.suffix = "weights", .dims = {}, .zeroed_column = padding}, scope);
  const Value is_padding = Equal(ToIndex(scope.Input()), static_cast<double>(padding));
  return Select(Spread(is_padding, y.dims(), {y.rank() - 1}), StopGradient(y), y);
}

WEFT_LAYER(Embedding)(const auto& params, LayerScope& scope) {
  const Value y = EmbedWithPadding(params, scope), index = scope.Input();
  if (!params.strict()) return y;
  const Value is_valid = Equal(Min(Max(Floor(index), 0), static_cast<double>(params.num_embeddings() - 1)), index);
  return Select(Spread(is_valid, y.dims(), {y.rank() - 1}), y, Like(y, NAN));
}

WEFT_LAYER(DistEmbedding)(const auto& params, LayerScope& scope) {
  WeightsRequest request = {"weights", {}};
  if (params.sparse_sgd()) request.own_rate = scope.InRange("learning_rate", proto::kNotNegative);
  return Embed(params, request, scope);
}

WEFT_LAYER(OneHot)(const auto& params, LayerScope& scope) {
  const Value index = Reshape(scope.InputOfSize(0, 1, "the index"), {kBatch});
  return Cast(IsAt(index, {kBatch, scope.Positive("size", params.size())}, 1), scope.dtype());
}

// What gather and scatter have in common: values, and one list of indices for all their slices along an axis.
struct Lookup {
  Value values, indices;
  int axis = 1;

  Lookup(const auto& params, const LayerScope& scope) : values(scope.Input()) {
    if (values.rank() > 2) {
      if (!params.has_axis()) throw scope.FailOnInputs("needs an axis for its input " + SampleShape(values), {0});
      axis = scope.SampleAxis("axis", static_cast<int64_t>(params.axis().value()));
    }
    // For distconv, indices have trailing axes of size 1.
    const Value list = scope.Input(1);
    if (SampleSize(list) != list.dims()[1]) scope.InputOfRank(1, 1, 1, "a vector of indices");
    indices = Broadcast(ToIndex(Flatten(list)), Joined(Pick(values.dims(), AxisRange(0, axis)), {SampleSize(list)}),
                        {0, axis});
  }
};

WEFT_LAYER(Gather)(const auto& params, LayerScope& scope) {
  const Lookup lookup(params, scope);
  return Gather(lookup.values, lookup.indices, lookup.axis);
}

WEFT_LAYER(Scatter)(const auto& params, LayerScope& scope) {
  const auto [values, indices, axis] = Lookup(params, scope);
  scope.InputOfSize(1, values.dims()[axis], "the indices");
  const Dims sample = scope.DimsOrHint("dims", ToDims(params.dims())), dims = Batched(sample);
  const Axes others = OtherAxes({axis}, values.rank());
  if (std::ssize(dims) != values.rank() || Pick(dims, others) != Pick(values.dims(), others)) {
    throw scope.FailOnInputs(
        absl::StrCat("cannot scatter ", SampleShape(values), " along axis ", axis - 1, " into ", ToString(sample)),
        {0});
  }
  return ScatterAdd(values, indices, axis, dims[axis]);
}

WEFT_LAYER(Crop)(const auto& params, LayerScope& scope) {
  Value y = scope.Input();
  const Dims sample = scope.DimsOrHint("dims", ToDims(params.dims()));
  if (!std::ranges::equal(sample, SampleDims(y), std::less_equal<>())) {
    throw scope.FailOnInputs(absl::StrCat("cannot cut ", ToString(sample), " out of ", SampleShape(y)), {0});
  }
  const Values positions = Split(scope.InputOfSize(1, std::ssize(sample), "the position"), 1, Dims(sample.size(), 1));
  for (const int axis : SampleAxes(y)) {
    const auto room = static_cast<double>(y.dims()[axis] - sample[axis - 1]);
    if (room == 0) continue;
    const Value offset = Min(Max(Floor(Reshape(positions[axis - 1], {kBatch}) * (room + 1)), 0), room);
    const Dims picks = Pick(Batched(sample), AxisRange(0, axis + 1));
    y = Gather(y, Broadcast(ToIndex(offset), picks, {0}) + Iota(scope.builder(), {DType::kI32, picks}, axis), axis);
  }
  return y;
}

WEFT_LAYER(Sort)(const auto& params, LayerScope& scope) {
  const Value x = Flatten(scope.Input());
  return Reshape(Gather(x, SortOrder(params.descending() ? -x : x), 1), scope.Input().dims());
}

// The positions of each row's largest entries. Ties favour the lower position, and NaN comes last.
Value LargestPositions(Value x, int64_t count) { return Slice(SortOrder(-x), 1, 0, count); }

Value MarkLargest(Value x, int64_t count) {
  const Value top = LargestPositions(x, count);
  return ScatterAdd(x.builder().Constant({x.dtype(), top.dims()}, 1), top, 1, x.dims()[1]);
}

// The largest entries lie in the runs with the largest maxima, so only those runs need sorting.
Value MarkLargestByRuns(Value x, int64_t count, int64_t width) {
  const int64_t length = x.dims()[1], runs = DivideUp(length, width);
  const Value padding = x.builder().Constant({x.dtype(), {kBatch, runs * width - length}}, NAN);
  const Value table = Reshape(length % width == 0 ? x : Concatenate({x, padding}, 1), {kBatch, runs, width});
  const double lowest =
      x.dtype() == DType::kF64 ? std::numeric_limits<double>::lowest() : std::numeric_limits<float>::lowest();
  const Value keys = Select(Equal(table, table), Max(table, lowest), Like(table, -HUGE_VAL));
  const Value best = Cast(LargestPositions(Reduce(Reduction::kMax, keys, {2}), count), DType::kF32);
  const Value in_order = ToIndex(Gather(best, SortOrder(best), 1));
  const Value candidates = Gather(table, in_order, 1);
  const Value marks = Reshape(MarkLargest(Flatten(candidates), count), candidates.dims());
  return Slice(Flatten(ScatterAdd(marks, in_order, 1, runs)), 1, 0, length);
}

WEFT_LAYER(InTopK)(const auto& params, LayerScope& scope) {
  const Value x = StopGradient(Flatten(scope.Input()));
  if (params.k() < 0) throw scope.FailAt("k", absl::StrCat("needs a k of 0 or more, but it is ", params.k()));
  if (params.k() == 0) return Like(scope.Input(), 0);
  constexpr int64_t kWidth = 64, kMostRuns = 1 << 24;  // A run's number must be exact in a float.
  const int64_t count = std::min(params.k(), SampleSize(x)), runs = SampleSize(x) / kWidth;
  const bool are_few = 2 * count <= runs && runs < kMostRuns;
  return Reshape(are_few ? MarkLargestByRuns(x, count, kWidth) : MarkLargest(x, count), scope.Input().dims());
}

}  // namespace
}  // namespace weft::compiler
