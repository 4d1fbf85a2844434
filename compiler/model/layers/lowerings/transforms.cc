// Layers that make tensors or rearrange them.

#include <absl/strings/ascii.h>

#include "base/spelling.h"
#include "compiler/ir/elements.h"
#include "compiler/model/layers/registry.h"
#include "compiler/model/structure/slice_points.h"

namespace weft::compiler {
namespace {

using namespace ir;

WEFT_LAYER(Input)(const auto& params, LayerScope& scope) { return scope.Data(params.data_field()); }

WEFT_LAYER(Constant)(const auto& params, LayerScope& scope) {
  const Dims dims = scope.DimsOrHint("num_neurons", ToDims(params.num_neurons()));
  return scope.builder().Constant({scope.dtype(), Batched(dims)}, RoundTo(scope.dtype(), params.value()));
}

WEFT_LAYER(WeightsLayer)(const auto& params, LayerScope& scope) {
  const Dims dims = scope.DimsOrHint("dims", ToDims(params.dims()));
  return Spread(scope.Weights({.suffix = "weights", .dims = dims, .thaws = false}), Batched(dims), {0});
}

WEFT_LAYER(MiniBatchIndex)(const auto&, LayerScope& scope) {
  return Iota(scope.builder(), {scope.dtype(), {kBatch, 1}}, 0);
}

WEFT_LAYER(MiniBatchSize)(const auto&, LayerScope& scope) {
  return Broadcast(BatchSize(scope.builder(), scope.dtype()), {kBatch, 1}, {});
}

WEFT_LAYER(Split)(const auto&, LayerScope& scope) { return scope.Input(); }

WEFT_LAYER(Evaluation)(const auto&, LayerScope& scope) { return scope.Input(); }
WEFT_LAYER(IdentityZero)(const auto&, LayerScope& scope) { return Where(scope.IsFree(), scope.Input()); }
WEFT_LAYER(StopGradient)(const auto&, LayerScope& scope) { return StopGradient(scope.Input()); }
WEFT_LAYER(Dummy)(const auto&, LayerScope& scope) { return StopGradient(scope.Input()); }

WEFT_LAYER(Reshape)(const auto& params, LayerScope& scope) {
  const Value x = scope.Input();
  Dims dims = ToDims(params.dims());
  // The first dim that is not positive takes what the others leave; later ones are 1.
  const auto is_open = [](int64_t dim) { return dim <= 0; };
  auto* const inferred = std::ranges::find_if(dims, is_open);
  std::ranges::replace_if(dims, is_open, 1);
  if (inferred != dims.end()) *inferred = SampleSize(x) / ElementCount(dims);
  dims = scope.hint_dims().value_or(dims.empty() ? SampleDims(x) : dims);
  if (ElementCount(dims) != SampleSize(x)) {
    throw scope.FailOnInputs(absl::StrCat("cannot turn ", SampleShape(x), " (", SampleSize(x), " entries) into ",
                                          ToString(dims), " (", ElementCount(dims), " entries)"),
                             {0});
  }
  return Reshape(x, Batched(dims));
}

WEFT_LAYER(Slice)(const auto& params, LayerScope& scope) {
  const Value x = scope.Input();
  const int axis = scope.SampleAxis("axis", params.axis());
  const std::vector<int64_t> points = SlicePointsOf(params, scope.model().data);
  const int pieces = std::max(1, scope.child_count().value_or(static_cast<int>(points.size()) - 1));
  if (const std::string& source = params.get_slice_points_from_reader(); !source.empty()) {
    const std::vector<std::string> sources = {"independent", "dependent"};
    if (std::ranges::count(sources, absl::AsciiStrToLower(source)) == 0)
      throw scope.FailOnChoice("get_slice_points_from_reader", source, sources);
    if (!scope.model().data.samples) return Values(pieces);
    if (points.empty()) {
      throw scope
          .FailAt("get_slice_points_from_reader",
                  absl::StrCat("needs the reader's ", source, " slice points, but it has none"))
          .Hint("only a jag_conduit reader has any; otherwise list slice_points");
    }
    if (std::ssize(points) <= pieces) {
      throw scope.FailAt("get_slice_points_from_reader",
                         absl::StrCat("has ", pieces, " children, but the reader's data has ",
                                      Counted(points.size() - 1, source + " part")));
    }
  }
  if (std::ssize(points) <= pieces) {
    throw scope.FailAt(
        "slice_points",
        absl::StrCat("needs ", pieces + 1, " slice_points, one more than it has children, but has ", points.size()));
  }
  if (points[0] < 0 || points[pieces] > x.dims()[axis]) {
    throw scope.FailOnInputs(absl::StrCat("cuts from ", points[0], " to ", points[pieces], ", but axis ", axis - 1,
                                          " of its input ", SampleShape(x), " has the size ", x.dims()[axis]),
                             {0});
  }
  Dims sizes;
  for (int i = 0; i < pieces; ++i) {
    if (points[i + 1] < points[i]) {
      throw scope.FailAt("slice_points",
                         absl::StrCat("needs ascending slice_points, but ", points[i + 1], " follows ", points[i]));
    }
    sizes.push_back(points[i + 1] - points[i]);
  }
  return Split(Slice(x, axis, points[0], points[pieces]), axis, sizes);
}

WEFT_LAYER(Concatenation)(const auto& params, LayerScope& scope) {
  const Values pieces = scope.Inputs();
  const int axis = scope.SampleAxis("axis", params.axis());
  const Axes others = OtherAxes({axis}, pieces[0].rank());
  for (int i = 1; i < std::ssize(pieces); ++i) {
    if (pieces[i].rank() == pieces[0].rank() && Pick(pieces[i].dims(), others) == Pick(pieces[0].dims(), others))
      continue;
    throw scope.FailOnInputs(absl::StrCat("needs inputs that differ only along axis ", axis - 1, ", but got ",
                                          SampleShape(pieces[0]), " and ", SampleShape(pieces[i])),
                             {0, i});
  }
  return Concatenate(pieces, axis);
}

WEFT_LAYER(TensorPermute)(const auto& params, LayerScope& scope) {
  const Value x = scope.Input();
  if (params.axes_size() != x.rank() - 1) {
    throw scope.FailOnInputs(
        absl::StrCat("needs each axis of ", SampleShape(x), " once in axes, but has ", params.axes_size()), {0});
  }
  return Transpose(x, Joined({0}, scope.SampleAxisList("axes", ToDims(params.axes()))));
}

WEFT_LAYER(Tessellate)(const auto& params, LayerScope& scope) {
  const Value x = scope.Input();
  const Dims dims = Batched(scope.DimsOrHint("dims", ToDims(params.dims())));
  if (std::ssize(dims) != x.rank() || SampleSize(x) == 0) {
    throw scope
        .FailOnInputs(absl::StrCat("cannot fill ", ToString(Pick(dims, AxisRange(1, static_cast<int>(dims.size())))),
                                   " with ", SampleShape(x)),
                      {0})
        .Hint("reshape the input to as many axes");
  }
  // Each axis gets one in front of it that counts whole tiles.
  Dims tiled = {kBatch}, covered = {kBatch};
  Axes own = {0};
  for (const int axis : SampleAxes(x)) {
    const int64_t size = x.dims()[axis], tiles = (dims[axis] - 1) / size + 1;
    tiled.insert(tiled.end(), {tiles, size});
    covered.push_back(tiles * size);
    own.push_back(2 * axis);
  }
  Value y = Reshape(Broadcast(x, tiled, own), covered);
  for (const int axis : SampleAxes(x)) y = Slice(y, axis, 0, dims[axis]);
  return y;
}

}  // namespace
}  // namespace weft::compiler
