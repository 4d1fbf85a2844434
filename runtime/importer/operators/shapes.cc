// Operators that make constants, or rearrange entries in a way that is known when importing.

#include <algorithm>
#include <cmath>

#include "base/dims.h"
#include "base/division.h"
#include "runtime/importer/arithmetic.h"
#include "runtime/importer/operators/operators.h"
#include "runtime/importer/views.h"

namespace weft::importer {
namespace {

Results Literal(Call& call) {
  Network& network = call.network();
  if (call.HasAttribute("value_float")) return Constant(network, {}, {call.Float("value_float")});
  if (call.HasAttribute("value_int")) return Reshape(ListOf(network, {call.Int("value_int")}), {});
  if (call.HasAttribute("value_ints")) return ListOf(network, call.Ints("value_ints"));
  if (!call.HasAttribute("value_floats")) return call.Tensor("value");
  const Numbers numbers = call.Floats("value_floats");
  return Constant(network, {std::ssize(numbers)}, numbers);
}

Results Filled(Call& call) {
  const Value fill = call.HasAttribute("value") ? call.Tensor("value") : Constant(call.network(), {}, {0});
  return Constant(call.network(), IntegersOf(call[0]), {NumberOf(fill)}, fill.type);
}

// As Python does with an end of a slice.
int64_t SliceEnd(int64_t place, int64_t size, int64_t least, int64_t most) {
  return std::max(least, std::min(place < 0 ? place + size : place, most));
}

Results ShapeOf(Call& call) {
  const int rank = call[0].rank();
  const auto begin = static_cast<int>(SliceEnd(call.Int("start", 0), rank, 0, rank));
  return ListOf(call.network(),
                Range(call[0].dims, begin, static_cast<int>(SliceEnd(call.Int("end", rank), rank, begin, rank))));
}

Results Progression(Call& call) {
  call.Ignore({"stash_type"});
  const double first = NumberOf(call[0]), step = NumberOf(call[2]),
               count = std::ceil((NumberOf(call[1]) - first) / step);
  if (!(count < 0x1p31)) throw Refusal("has no end");
  return (Iota(call.network(), static_cast<int64_t>(std::max(count, 0.0))) * step + first).As(call[0].type);
}

// Each entry's column less its row, in the last two axes.
Value Diagonals(const Value& x) {
  const int64_t rows = x.dims[x.Axis(-2)];
  return Iota(x.network(), x.dims.back(), 1, 2) - Iota(x.network(), rows, 0, 2);
}

Results EyeLike(Call& call) {
  const Type type = TypeNumbered(call.Int("dtype", static_cast<int64_t>(call[0].type)));
  return Equal(Diagonals(call[0]), static_cast<double>(call.Int("k", 0))).As(type);
}

Results Triangle(Call& call) {
  const Value diagonals = Diagonals(call[0]), first = call.Has(1) ? Reshape(call[1], {}) : Scalar(diagonals, 0);
  return Where(call.Flag("upper", true) ? LessEqual(first, diagonals) : LessEqual(diagonals, first), call[0],
               Scalar(call[0], 0));
}

Results Reshaping(Call& call) {
  const Value& x = call[0];
  Dims dims = call.IntsOrInput("shape", 1).value_or(Dims());
  const bool allows_zero = call.Flag("allowzero");
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    if (dims[axis] == 0 && !allows_zero) dims[axis] = x.dims[x.Axis(axis)];
  }
  if (const auto open = std::ranges::find(dims, -1); open != dims.end()) {
    *open = 1;
    *open = x.size() / std::max<int64_t>(Count(dims), 1);
  }
  return Reshape(x, dims);
}

Results Flatten(Call& call) {
  const Value& x = call[0];
  const int64_t given = call.Int("axis", 1);
  const int axis = given == x.rank() ? x.rank() : x.Axis(given);
  return Reshape(x, {Count(Range(x.dims, 0, axis)), Count(Range(x.dims, axis, x.rank()))});
}

Results Squeezing(Call& call) {
  const Value& x = call[0];
  const std::optional<Dims> named = call.IntsOrInput("axes", 1);
  const Dims axes = AxesOf(x, named.value_or(Dims()));
  Dims dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (named ? std::ranges::count(axes, axis) == 0 : x.dims[axis] != 1) dims.push_back(x.dims[axis]);
  }
  return Reshape(x, dims);
}

Results Unsqueezing(Call& call) {
  Value y = call[0];
  const Dims named = call.IntsOrInput("axes", 1).value_or(Dims());
  Dims axes = AxesOf(WithRank(y, y.rank() + static_cast<int>(named.size())), named);
  std::ranges::sort(axes);
  for (const int64_t axis : axes) y = Unsqueeze(y, static_cast<int>(axis));
  return y;
}

Results Transposing(Call& call) {
  const Dims axes = AxesFrom(0, call[0].rank());
  return Transpose(call[0], call.Ints("perm", {axes.rbegin(), axes.rend()}));
}

Results Concat(Call& call) {
  Values pieces = call.Tensors();
  if (std::ranges::any_of(pieces, &Value::size))
    std::erase_if(pieces, [](const Value& x) { return x.dims == Dims{0}; });
  return Concatenate(pieces, pieces[0].Axis(call.Int("axis")));
}

Results Splitting(Call& call) {
  const int axis = call[0].Axis(call.Int("axis", 0));
  const int64_t size = call[0].dims[axis], count = call.output_count(), each = DivideUp(size, count);
  if (call.Int("num_outputs", count) != count) throw Refusal("has another number of outputs than it says");
  Dims even;
  for (int64_t i = 0; i < count; ++i) even.push_back(std::clamp<int64_t>(size - i * each, 0, each));
  return Split(call[0], axis, call.IntsOrInput("split", 1).value_or(even));
}

Results Slicing(Call& call) {
  Value y = call[0];
  const Dims starts = call.IntsOrInput("starts", 1).value_or(Dims()),
             ends = call.IntsOrInput("ends", 2).value_or(Dims());
  const Dims axes = AxesOf(y, call.IntsOrInput("axes", 3).value_or(AxesFrom(0, static_cast<int>(starts.size()))));
  const Dims steps = call.Has(4) ? IntegersOf(call[4]) : Dims(starts.size(), 1);
  if (starts.size() != axes.size() || ends.size() != axes.size() || steps.size() != axes.size() ||
      std::ranges::count(steps, 0) > 0)
    throw Refusal("needs a start, an end and a step other than 0 for each axis");
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto axis = static_cast<int>(axes[i]);
    const int64_t size = y.dims[axis], step = steps[i], back = step < 0 ? 1 : 0;
    const int64_t first = SliceEnd(starts[i], size, 0, size - back), end = SliceEnd(ends[i], size, -back, size - back);
    const int64_t count =
        size == 0 ? 0 : std::max<int64_t>(DivideUp(step < 0 ? first - end : end - first, std::abs(step)), 0);
    y = step == 1 ? Slice(y, axis, first, first + count)
                  : Take(y, Iota(call.network(), count) * static_cast<double>(step) + static_cast<double>(first), axis);
  }
  return y;
}

Results Tiling(Call& call) {
  const Value& x = call[0];
  const Dims repeats = IntegersOf(call[1]);
  if (std::ssize(repeats) != x.rank()) throw Refusal("needs a count for each axis of ", DescribeDims(x.dims));
  Dims dims;
  for (int axis = 0; axis < x.rank(); ++axis) dims.push_back(Count({x.dims[axis], repeats[axis]}));
  return Stretches(x.dims, dims) ? Expand(x, dims) : Tile(x, dims, x.batch);
}

Results Padding(Call& call) {
  const Value& x = call[0];
  const std::map<std::string, std::string> modes = {
      {"constant", "constant"}, {"reflect", "reflect"}, {"edge", "replicate"}, {"wrap", "circular"}};
  const std::string& mode = modes.at(call.Choice("mode", {"constant", "reflect", "edge", "wrap"}));
  const Dims pads = call.IntsOrInput("pads", 1).value_or(Dims());
  const Dims axes = call.Has(3) ? AxesOf(x, IntegersOf(call[3])) : AxesFrom(0, x.rank());
  if (pads.size() != 2 * axes.size()) throw Refusal("needs two pads for each axis");
  Dims before(x.rank()), after(x.rank());
  for (size_t i = 0; i < axes.size(); ++i)
    std::tie(before[axes[i]], after[axes[i]]) = std::pair(pads[i], pads[i + axes.size()]);
  const double value = call.Has(2) && call[2].size() > 0 ? NumberOf(call[2]) : call.Float("value", 0);
  return Pad(x, before, after, mode, mode == "constant" ? value : 0);
}

Results CenterCropPad(Call& call) {
  const Value& x = call[0];
  const Dims axes = AxesOf(x, call.Ints("axes", AxesFrom(0, x.rank()))), sizes = IntegersOf(call[1]);
  if (sizes.size() != axes.size()) throw Refusal("needs a size for each axis");
  Dims before(x.rank()), after(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    before[axes[i]] = (sizes[i] - x.dims[axes[i]]) / 2;
    after[axes[i]] = sizes[i] - x.dims[axes[i]] - before[axes[i]];
  }
  return Pad(x, before, after);
}

struct Blocks {
  int64_t count, channels, height, width, size;
  bool has_channels_first;

  explicit Blocks(Call& call)
      : size(call.Int("blocksize")), has_channels_first(call.Choice("mode", {"DCR", "CRD"}) == "CRD") {
    const Dims& dims = call[0].dims;
    if (dims.size() != 4 || size < 1) throw Refusal("needs images, and a positive blocksize");
    std::tie(count, channels, height, width) = std::tuple(dims[0], dims[1], dims[2], dims[3]);
  }
};

Results DepthToSpace(Call& call) {
  const auto [n, deep, h, w, size, has_channels_first] = Blocks(call);
  const int64_t c = deep / size / size;
  const Value y = has_channels_first ? Transpose(Reshape(call[0], {n, c, size, size, h, w}), {0, 1, 4, 2, 5, 3})
                                     : Transpose(Reshape(call[0], {n, size, size, c, h, w}), {0, 3, 4, 1, 5, 2});
  return Reshape(y, {n, c, h * size, w * size});
}

Results SpaceToDepth(Call& call) {
  const auto [n, c, h, w, size, has_channels_first] = Blocks(call);
  const Value x = Reshape(call[0], {n, c, h / size, size, w / size, size});
  return Reshape(Transpose(x, has_channels_first ? Dims{0, 1, 3, 5, 2, 4} : Dims{0, 3, 5, 1, 2, 4}),
                 {n, c * size * size, h / size, w / size});
}

}  // namespace

Operators ShapeOperators() {
  return {
      {"Constant", Literal},
      {"ConstantOfShape", Filled},
      {"Shape", ShapeOf},
      {"Size", [](Call& call) -> Results { return Reshape(ListOf(call.network(), {call[0].size()}), {}); }},
      {"Range", Progression},
      {"EyeLike", EyeLike},
      {"Trilu", Triangle},
      {"Identity", [](Call& call) -> Results { return call.InputsFrom(0); }},
      {"Reshape", Reshaping},
      {"Flatten", Flatten},
      {"Squeeze", Squeezing},
      {"Unsqueeze", Unsqueezing},
      {"Transpose", Transposing},
      {"Concat", Concat},
      {"Split", Splitting},
      {"Slice", Slicing},
      {"Expand", [](Call& call) -> Results { return Expand(call[0], IntegersOf(call[1])); }},
      {"Tile", Tiling},
      {"Pad", Padding},
      {"CenterCropPad", CenterCropPad},
      {"DepthToSpace", DepthToSpace},
      {"SpaceToDepth", SpaceToDepth},
  };
}

}  // namespace weft::importer
