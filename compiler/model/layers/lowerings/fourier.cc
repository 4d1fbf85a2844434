// The discrete Fourier transform, as products with small matrices.

#include <numbers>

#include "compiler/model/layers/lowerings/idioms.h"
#include "compiler/model/layers/registry.h"

namespace weft::compiler {
namespace {

using namespace ir;

// An absent imaginary part is zero.
struct Complex {
  Value real, imaginary;

  Complex Map(absl::FunctionRef<Value(Value)> linear) const {
    return {linear(real), imaginary ? linear(imaginary) : Value()};
  }

  Complex Times(const Complex& other, absl::FunctionRef<Value(Value, Value)> product) const {
    const Complex of_real = other.Map([&](Value part) { return product(real, part); });
    if (!imaginary) return of_real;
    return {of_real.real - product(imaginary, other.imaginary), of_real.imaginary + product(imaginary, other.real)};
  }
};

// exp(-2 pi i * row * column / period), in x's element type.
Complex Roots(Value x, int64_t rows, int64_t columns, int64_t period) {
  const Type type = {DType::kF64, {rows, columns}};
  const Value angle =
      Iota(x.builder(), type, 0) * Iota(x.builder(), type, 1) * (-2 * std::numbers::pi / static_cast<double>(period));
  return {Cast(Cos(angle), x.dtype()), Cast(Sin(angle), x.dtype())};
}

// Transforms `axis`, which becomes the last. A long one is factored, as Cooley and Tukey did.
Complex Transform(const Complex& x, int axis) {
  constexpr int64_t kLongestMatrix = 64;
  Dims dims = x.real.dims();
  const int64_t length = dims[axis];
  auto coarse = static_cast<int64_t>(std::sqrt(length));
  while (coarse > 1 && length % coarse != 0) --coarse;
  if (length <= kLongestMatrix || coarse == 1) {
    return x.Times(Roots(x.real, length, length, length), [&](Value a, Value b) { return Dot(a, b, {{axis}, {0}}); });
  }

  const int64_t fine = length / coarse;
  const int last = x.real.rank();
  const Dims result = Joined(Pick(dims, OtherAxes({axis}, last)), {length});
  dims[axis] = fine;
  dims.insert(dims.begin() + axis, coarse);
  const Complex halfway = Transform(x.Map([&](Value part) { return Reshape(part, dims); }), axis);
  const Complex turned = halfway.Times(Roots(x.real, fine, coarse, length),
                                       [&](Value a, Value b) { return a * Broadcast(b, a.dims(), {axis, last}); });
  const Axes fine_first = Joined(AxisRange(0, last - 1), {last, last - 1});
  return Transform(turned, axis).Map([&](Value part) { return Reshape(Transpose(part, fine_first), result); });
}

WEFT_LAYER(DFTAbs)(const auto&, LayerScope& scope) {
  Complex y = {scope.Input(), {}};
  for (int axis = 2; axis < y.real.rank(); ++axis) y = Transform(y, 2);
  return y.imaginary ? Magnitude(y.real * y.real + y.imaginary * y.imaginary) : Abs(y.real);
}

}  // namespace
}  // namespace weft::compiler
