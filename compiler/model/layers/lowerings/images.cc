// Layers that resample or mask images.

#include <limits>
#include <numbers>

#include "compiler/model/layers/lowerings/grids.h"
#include "compiler/model/layers/lowerings/idioms.h"
#include "compiler/model/layers/registry.h"

namespace weft::compiler {
namespace {

using namespace ir;

Value Blend(Value from, Value to, Value share) { return from * (1 - share) + to * share; }

// Interpolates along an axis. Entry i of the result lies at the position first + i * step of x.
Value Resample(Value x, int axis, int64_t size, double first, double step) {
  const auto last = static_cast<double>(x.dims()[axis] - 1);
  const Value source = Min(Max(Iota(x.builder(), {DType::kF64, {size}}, 0) * step + first, 0), last);
  const Value before = Take(x, ToIndex(source), axis), after = Take(x, ToIndex(Min(source + 1, last)), axis);
  return Blend(before, after, Broadcast(Cast(source - Floor(source), x.dtype()), before.dims(), {axis}));
}

// Each entry is the middle of a cell, and a new cell is as wide as `step` old ones.
Value ResampleCells(Value x, int axis, int64_t size, double step) {
  return Resample(x, axis, size, (step - 1) / 2, step);
}

Value Resize(Value x, int axis, int64_t size) {
  return ResampleCells(x, axis, size, static_cast<double>(x.dims()[axis]) / static_cast<double>(size));
}

Dims InterpolatedGrid(const lbann_data::Layer::Interpolate& params, const LayerScope& scope) {
  constexpr double kLongest = 0x1p31;
  Dims grid = GridOf(scope.Input());
  const std::optional<Dims>& hint = scope.hint_dims();
  if (int{!params.size().empty()} + int{!params.scale_factors().empty()} + int{hint.has_value()} != 1)
    throw scope.Fail("needs exactly one of size, scale_factors and hint_layer");
  if (hint) {
    if (hint->size() == grid.size() + 1 && ElementCount(*hint) > 0) return {hint->begin() + 1, hint->end()};
    throw scope.Fail(absl::StrCat("needs a hint_layer with channels and as many spatial axes as its input ",
                                  SampleShape(scope.Input()), ", but that has ", ToString(*hint)));
  }
  if (!params.size().empty()) {
    for (const int64_t size : params.size()) scope.Positive("size", size);
    return ForEachGridAxis("size", params.size(), scope);
  }
  const auto factors = ForEachGridAxis("scale_factors", params.scale_factors(), scope);
  for (size_t i = 0; i < grid.size(); ++i) {
    const double size = std::floor(static_cast<double>(grid[i]) * factors[i]);
    if (std::isnan(size) || size < 1 || size > kLongest) {
      throw scope.FailAt("scale_factors", absl::StrCat("cannot scale an axis of ", grid[i], " by ", factors[i]));
    }
    grid[i] = static_cast<int64_t>(size);
  }
  return grid;
}

WEFT_LAYER(Interpolate)(const auto& params, LayerScope& scope) {
  Value y = InputOnGrid(scope);
  const Dims from = GridOf(y), to = InterpolatedGrid(params, scope);
  // The last axis is the slowest to index, so it is done while the value is smallest.
  Axes order = AxisRange(0, static_cast<int>(to.size()));
  if (ElementCount(to) > ElementCount(from)) std::ranges::reverse(order);
  for (const int i : order) {
    if (to[i] == from[i]) continue;
    if (params.align_corners()) {
      const auto step = static_cast<double>(from[i] - 1) / static_cast<double>(std::max<int64_t>(to[i] - 1, 1));
      y = Resample(y, i + 2, to[i], 0, step);
    } else if (params.scale_factors().empty()) {
      y = Resize(y, i + 2, to[i]);
    } else {
      y = ResampleCells(y, i + 2, to[i], 1 / ForEachGridAxis("scale_factors", params.scale_factors(), scope)[i]);
    }
  }
  return y;
}

WEFT_LAYER(BilinearResize)(const auto& params, LayerScope& scope) {
  const Value x = scope.InputOfRank(0, 2, std::numeric_limits<int>::max(), "a height and a width");
  const Value y = Resize(x, x.rank() - 2, scope.Positive("height", params.height()));
  return Resize(y, x.rank() - 1, scope.Positive("width", params.width()));
}

// An image, and values [B, height, width] that all its channels share.
class Image {
 public:
  struct Points {
    Value row, column;
  };

  explicit Image(const LayerScope& scope)
      : pixels_(scope.InputOfRank(0, 3, 3, "an image [channels, height, width]")),
        plane_(Pick(pixels_.dims(), {0, 2, 3})) {}

  Value pixels() const { return pixels_; }
  double height() const { return static_cast<double>(plane_[1]); }
  double width() const { return static_cast<double>(plane_[2]); }

  Points Grid() const {
    const Type type = {pixels_.dtype(), plane_};
    return {Iota(pixels_.builder(), type, 1), Iota(pixels_.builder(), type, 2)};
  }
  Value PerPixel(Value per_sample) const { return Broadcast(Reshape(per_sample, {kBatch}), plane_, {0}); }
  Value PerChannel(Value per_pixel) const { return Spread(per_pixel, pixels_.dims(), {1}); }

  Points Rotated(Value degrees) const {
    const Value angle = degrees * (std::numbers::pi / 180), sine = PerPixel(Sin(angle)), cosine = PerPixel(Cos(angle));
    const double middle_row = std::floor(height() / 2), middle_column = std::floor(width() / 2);
    const Value down = Grid().row - middle_row, right = Grid().column - middle_column;
    return {down * cosine - right * sine + middle_row, down * sine + right * cosine + middle_column};
  }

  // Bilinear, and 0 wherever one of the four neighbours is missing.
  Value SampleAt(const Points& source) const {
    const auto& [row, column] = source;
    const Value flat = Reshape(pixels_, {kBatch, pixels_.dims()[1], plane_[1] * plane_[2]});
    const Value corner = ToIndex(Min(row, height())) * width() + ToIndex(Min(column, width()));
    const auto along_row = [&](Value left) {
      return Blend(Gather(flat, PerChannel(left), 2), Gather(flat, PerChannel(left + 1), 2),
                   PerChannel(column - Floor(column)));
    };
    const Value blended = Blend(along_row(corner), along_row(corner + width()), PerChannel(row - Floor(row)));
    const Value is_inside = IsBetween(row, 0, height() - 1) * IsBetween(column, 0, width() - 1) > 0;
    return Where(PerChannel(is_inside), blended);
  }

  // 1 from `begin` up to, but not at, `end`.
  static Value IsBetween(Value x, Term begin, Term end) { return Where(x >= begin, Cast(x < end, x.dtype())); }

 private:
  Value pixels_;
  Dims plane_;
};

WEFT_LAYER(Rotation)(const auto&, LayerScope& scope) {
  const Image image(scope);
  return image.SampleAt(image.Rotated(scope.InputOfSize(1, 1, "the angle")));
}

WEFT_LAYER(CompositeImageTransformation)(const auto&, LayerScope& scope) {
  const Image image(scope);
  const auto [row, column] = image.Rotated(scope.InputOfSize(1, 1, "the angle"));
  const Values shear = Split(scope.InputOfSize(2, 2, "the shear"), 1, {1, 1});
  const Values shift = Split(scope.InputOfSize(3, 2, "the shift"), 1, {1, 1});
  return image.SampleAt({row + image.PerPixel(shear[1]) * column + image.PerPixel(shift[1]),
                         column + image.PerPixel(shear[0]) * row + image.PerPixel(shift[0])});
}

// As in LBANN, the square is moved in from the top and the left, and is cut off before the last row and column.
WEFT_LAYER(Cutout)(const auto&, LayerScope& scope) {
  const Image image(scope);
  const Value side = scope.InputOfSize(1, 1, "the side of the square");
  const auto covers = [&](Value position, double size, int stream) {
    const Value begin = Max(Floor(Floor(scope.RandomUniform(side.dims(), stream) * size) - side / 2), 0);
    return Image::IsBetween(position, image.PerPixel(begin), image.PerPixel(Min(Floor(begin + side), size - 1)));
  };
  const auto [row, column] = image.Grid();
  return Select(image.PerChannel(covers(row, image.height(), 0) * covers(column, image.width(), 1) > 0), 0,
                image.pixels());
}

}  // namespace
}  // namespace weft::compiler
