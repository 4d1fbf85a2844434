// Discrete Fourier transforms.

#include "compiler/ir/fourier.h"

#include "compiler/model/layers/lowerings/idioms.h"
#include "compiler/model/layers/registry.h"

namespace weft::compiler {
namespace {

using namespace ir;

// The number of transformed axes, once the input is known to have them.
int TransformedAxes(int64_t num_dims, bool takes_complex, const LayerScope& scope) {
  if (num_dims < 0 || num_dims > 3)
    throw scope.FailAt("num_dims", absl::StrCat("needs a num_dims of 1, 2 or 3, but it is ", num_dims));
  const int rank = std::max(static_cast<int>(num_dims), 1);
  const Value x = scope.Input();
  if (x.rank() <= rank + int{takes_complex} || SampleSize(x) == 0 || (takes_complex && x.dims().back() != 2)) {
    throw scope.FailOnInputs(
        absl::StrCat("needs ", rank, rank == 1 ? " axis" : " axes", " of numbers to transform",
                     takes_complex ? ", and then one of size 2 for their real and imaginary parts" : "", ", but got ",
                     SampleShape(x)),
        {0});
  }
  return rank;
}

// Divides the result of a transform as NumPy's `norm` does.
Value WithNorm(Value y, const std::string& norm, const LayerScope& scope) {
  const std::vector<std::string> norms = {"backward", "forward", "ortho"};
  if (!norm.empty() && std::ranges::count(norms, norm) == 0) throw scope.FailOnChoice("norm", norm, norms);
  const auto& attr = y.definition().attr<FftAttr>();
  const auto points = static_cast<double>(ElementCount(FftLengths(attr, y.operand(0).dims(), y.dims())));
  if (norm == "ortho") return y * (1 / std::sqrt(points));
  return (norm == "forward") == attr.is_inverse ? y : y * (1 / points);
}

WEFT_LAYER(FFT)(const auto& params, LayerScope& scope) {
  const int rank = TransformedAxes(params.num_dims(), /*takes_complex=*/true, scope);
  return WithNorm(Fft(scope.Input(), rank, params.inverse()), params.norm(), scope);
}

WEFT_LAYER(RealFFT)(const auto& params, LayerScope& scope) {
  const int rank = TransformedAxes(params.num_dims(), /*takes_complex=*/false, scope);
  return WithNorm(RealFft(scope.Input(), rank), params.norm(), scope);
}

WEFT_LAYER(InverseRealFFT)(const auto& params, LayerScope& scope) {
  const int rank = TransformedAxes(params.num_dims(), /*takes_complex=*/true, scope);
  const Value x = scope.Input();
  const int axis = x.rank() - 2;
  int64_t size = params.size();
  if (size == 0) size = scope.hint_dims() ? scope.hint_dims()->back() : 2 * (x.dims()[axis] - 1);
  // As in NumPy, frequencies are dropped or added to fit the size.
  const int64_t missing = HalfLength(scope.Positive("size", size)) - x.dims()[axis];
  return WithNorm(InverseRealFft(PadWith(0, x, axis, 0, missing), rank, size), params.norm(), scope);
}

// Over any number of last axes.
Value SpectrumOf(Value z, int rank) {
  constexpr int kMostAtOnce = 3;
  const int parts = z.rank() - 1;
  z = Fft(z, std::min(rank, kMostAtOnce), /*is_inverse=*/false);
  for (int axis = parts - rank; axis < parts - kMostAtOnce; ++axis) {
    const Axes order = Joined(OtherAxes({axis}, parts), {axis, parts});
    z = Transpose(Fft(Transpose(z, order), 1, /*is_inverse=*/false), InversePermutation(order));
  }
  return z;
}

WEFT_LAYER(DFTAbs)(const auto&, LayerScope& scope) {
  const Value x = scope.Input();
  if (x.rank() == 2 || SampleSize(x) == 0) return Abs(x);
  const Value z = PadWith(0, Reshape(x, Joined(x.dims(), {1})), x.rank(), 0, 1);
  const Values parts = Split(SpectrumOf(z, x.rank() - 2), x.rank(), {1, 1});
  return Reshape(Magnitude(parts[0] * parts[0] + parts[1] * parts[1]), x.dims());
}

}  // namespace
}  // namespace weft::compiler
