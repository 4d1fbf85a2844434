// Layers that resample or mask images.

#include <limits>
#include <numbers>

#include "compiler/model/layers/lowerings/idioms.h"
#include "compiler/model/layers/registry.h"

namespace weft::compiler {
namespace {

using namespace ir;

Value Blend(Value from, Value to, Value share) { return from * (1 - share) + to * share; }

Value Resize(Value x, int axis, int64_t size) {
  const auto last = static_cast<double>(x.dims()[axis] - 1);
  const Value centre = Iota(x.builder(), {DType::kF64, {size}}, 0) + 0.5;
  const Value source = Min(Max(centre * ((last + 1) / static_cast<double>(size)) - 0.5, 0), last);
  const auto at = [&](Value position) {
    return Gather(x, Broadcast(ToIndex(position), Joined(Pick(x.dims(), AxisRange(0, axis)), {size}), {axis}), axis);
  };
  const Value before = at(source), after = at(Min(source + 1, last));
  return Blend(before, after, Broadcast(Cast(source - Floor(source), x.dtype()), before.dims(), {axis}));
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
