// The spectral convolution of a Fourier neural operator.
//
// A truncated spectrum is [B, frequencies..., 2, channels], with the real and imaginary parts along the axis of size 2.

#include <numbers>

#include "compiler/ir/fourier.h"
#include "compiler/model/layers/lowerings/grids.h"
#include "compiler/model/layers/lowerings/idioms.h"
#include "compiler/model/layers/registry.h"

namespace weft::compiler {
namespace {

using namespace ir;

// The frequencies that one axis keeps, in NumPy's order: `rising` of them from 0 on, then `negative` up to -1. Those
// that the grid is too coarse for are left out.
struct Band {
  int64_t length, rising, negative;
  bool is_last;  // That axis needs no negative frequencies, since the signal is real.

  static Band Of(int64_t modes, int64_t length, bool is_last) {
    if (is_last) return {length, std::min(modes, HalfLength(length)), 0, is_last};
    return {length, std::min(modes, (length + 1) / 2), std::min(modes, length / 2), is_last};
  }

  int64_t size() const { return rising + negative; }
  int64_t Frequency(int64_t index) const { return index < rising ? index : index - size(); }
  // A cosine and a sine serve a frequency and its opposite.
  int64_t RealWaves() const { return 2 * std::max(rising, negative + 1); }

  // Of an axis that has more frequencies, in the same order.
  Value Keep(Value x, int axis) const {
    const int64_t dropped = x.dims()[axis] - size();
    if (dropped == 0 || negative == 0) return Slice(x, axis, 0, size());
    const Values pieces = Split(x, axis, {rising, dropped, negative});
    return Concatenate({pieces[0], pieces[2]}, axis);
  }

  // The transpose of `Keep`, for an axis of the signal's whole spectrum.
  Value Restore(Value x, int axis) const {
    const int64_t dropped = (is_last ? HalfLength(length) : length) - size();
    if (dropped == 0 || negative == 0) return PadWith(0, x, axis, 0, dropped);
    const Values pieces = Split(x, axis, {rising, negative});
    return Concatenate({pieces[0], Margin(0, x, axis, dropped), pieces[1]}, axis);
  }
};

using Bands = std::vector<Band>;

Axes ChannelsToEnd(int rank) { return Joined(OtherAxes({1}, rank), {1}); }

// Whole transforms, which are then truncated.
struct ByFfts {
  const Bands& bands;

  int rank() const { return static_cast<int>(bands.size()); }

  Value Analyze(Value x) const {
    x = RealFft(x, rank());
    for (int i = 0; i < rank(); ++i) x = bands[i].Keep(x, i + 2);
    return Transpose(x, ChannelsToEnd(x.rank()));
  }

  Value Synthesize(Value y) const {
    y = Transpose(y, InversePermutation(ChannelsToEnd(y.rank())));
    for (int i = rank() - 1; i >= 0; --i) y = bands[i].Restore(y, i + 2);
    return InverseRealFft(y, rank(), bands.back().length);
  }
};

// Products with the kept waves alone. Each axis is projected onto real cosines and sines, which halves the work on the
// whole grid, and only the few coefficients are then combined into complex ones. The channels stay innermost, where
// convolutions have them too.
struct ByProducts {
  const Bands& bands;

  int rank() const { return static_cast<int>(bands.size()); }

  // For each point of the grid.
  double MultiplyAdds() const {
    double total = 0, share = 1;
    for (const Band& band : bands) {
      total += share * static_cast<double>(band.RealWaves());
      share *= static_cast<double>(band.RealWaves()) / static_cast<double>(band.length);
    }
    for (const Band& band : bands) total += band.is_last ? 0 : share * 2 * static_cast<double>(band.size());
    return total;
  }

  Value Analyze(Value x) const {
    const int last = rank(), parts = last + 1;
    x = Transpose(x, ChannelsToEnd(x.rank()));
    for (int axis = 1; axis < last; ++axis) x = Multiply(Waves(bands[axis - 1], x), {1}, x, {axis}, {axis});
    x = Multiply(LastWaves(x, /*counts_opposites=*/false), {2}, x, {last}, {last, parts});
    for (int axis = 1; axis < last; ++axis)
      x = Multiply(Combinations(bands[axis - 1], x), {2, 3}, x, {axis, parts}, {axis, parts});
    return x;
  }

  Value Synthesize(Value y) const {
    const int last = rank(), parts = last + 1;
    for (int axis = 1; axis < last; ++axis)
      y = Multiply(Combinations(bands[axis - 1], y), {0, 1}, y, {axis, parts}, {axis, parts});
    y = Multiply(LastWaves(y, /*counts_opposites=*/true), {0, 1}, y, {last, parts}, {last});
    for (int axis = last - 1; axis > 0; --axis) y = Multiply(Waves(bands[axis - 1], y), {0}, y, {axis}, {axis});
    return Transpose(y, InversePermutation(ChannelsToEnd(y.rank())));
  }

 private:
  // Sums over the axes `summed` of the table and `from` of x. The table's other axes become the result's axes `to`.
  // They are in front during the product, so that the innermost axes of x stay innermost, in the gradient too.
  static Value Multiply(Value table, const Axes& summed, Value x, const Axes& from, const Axes& to) {
    const Value operand = Transpose(x, Joined(from, OtherAxes(from, x.rank())));
    const Value product = Dot(table, operand, {summed, AxisRange(0, static_cast<int>(from.size()))});
    return Transpose(product, InversePermutation(Joined(to, OtherAxes(to, product.rank()))));
  }

  // [frequencies, 2, points]: the two waves of a frequency give the parts of its coefficient.
  Value LastWaves(Value like, bool counts_opposites) const {
    return Reshape(Waves(bands.back(), like, counts_opposites), {bands.back().size(), 2, bands.back().length});
  }

  // [waves, points]: for each frequency from 0 on, the real and then the imaginary part of exp(-i angle).
  static Value Waves(const Band& band, Value like, bool counts_opposites = false) {
    std::vector<double> values(band.RealWaves() * band.length);
    for (int64_t k = 0; 2 * k < band.RealWaves(); ++k) {
      const int copies = counts_opposites ? MultiplicityOf(k, band.length) : 1;
      for (int64_t j = 0; j < band.length; ++j) {
        const double turn = static_cast<double>(k * j % band.length) / static_cast<double>(band.length);
        values[2 * k * band.length + j] = copies * std::cos(2 * std::numbers::pi * turn);
        values[(2 * k + 1) * band.length + j] = -copies * std::sin(2 * std::numbers::pi * turn);
      }
    }
    return Table(like.builder(), {like.dtype(), {band.RealWaves(), band.length}}, std::move(values));
  }

  // [frequencies, 2, waves, 2]: the coefficient of a frequency is that of its first wave, plus or minus i times that of
  // its second.
  static Value Combinations(const Band& band, Value like) {
    const int64_t row = 2 * band.RealWaves();
    std::vector<double> values(band.size() * 2 * row);
    for (int64_t i = 0; i < band.size(); ++i) {
      double *real = &values[2 * i * row + 4 * std::abs(band.Frequency(i))], *imaginary = real + row;
      const double sign = band.Frequency(i) < 0 ? -1 : 1;
      real[0] = 1, real[3] = -sign;
      imaginary[1] = 1, imaginary[2] = sign;
    }
    return Table(like.builder(), {like.dtype(), {band.size(), 2, band.RealWaves(), 2}}, std::move(values));
  }
};

// Multiplies the channels of each frequency by its complex matrix in `kernel`, [frequencies..., 2, inputs, outputs].
Value MixChannels(Value spectrum, Value kernel, double scale) {
  const int rank = spectrum.rank() - 3;
  const Axes frequencies = AxisRange(0, rank), order = Joined(Shifted(frequencies, 1), {0, rank + 1, rank + 2});
  const Values parts = Split(Transpose(spectrum, order), rank + 1, {1, 1});
  const Value real = scale * parts[0], imaginary = scale * parts[1];
  // In real numbers, each sample has a row that gives the real part of its result, and one for the imaginary part.
  const Value rows = Reshape(Concatenate({real, -imaginary, imaginary, real}, rank + 1),
                             Joined(Pick(real.dims(), AxisRange(0, rank + 1)), {2, 2, real.dims().back()}));
  return Transpose(Dot(rows, kernel, {{rank + 2, rank + 3}, {rank, rank + 1}, frequencies, frequencies}),
                   InversePermutation(order));
}

WEFT_LAYER(SpectralConvolution)(const auto& params, LayerScope& scope) {
  // An FFT, with the copies around it, takes about as long as so many multiply-adds for each point and each doubling
  // of the grid. The largest table bounds the memory that a long axis takes.
  constexpr double kCostOfFft = 16;
  constexpr int64_t kLargestTable = 1 << 22, kMostModes = 1 << 24;
  const Value x = InputOnGrid(scope);
  const Dims grid = GridOf(x);
  const int64_t inputs = x.dims()[1], outputs = scope.Positive("out_channels", params.out_channels());
  Bands bands;
  Dims frequencies;
  for (const int64_t modes : ForEachGridAxis("modes", params.modes(), scope)) {
    if (modes < 1 || modes > kMostModes)
      throw scope.FailAt("modes", absl::StrCat("needs modes from 1 to ", kMostModes, ", but has ", modes));
    const bool is_last = bands.size() + 1 == grid.size();
    bands.push_back(Band::Of(modes, grid[bands.size()], is_last));
    frequencies.push_back(is_last ? modes : 2 * modes);
  }
  Value kernel = scope.Weights({.suffix = "kernel",
                                .dims = Joined(frequencies, {2, inputs, outputs}),
                                .fans = Fans{2 * static_cast<double>(inputs), 2 * static_cast<double>(outputs)}});
  for (int axis = 0; axis < std::ssize(bands); ++axis) kernel = bands[axis].Keep(kernel, axis);

  const auto points = static_cast<double>(ElementCount(grid));
  const auto convolve = [&](const auto& way) {
    return way.Synthesize(MixChannels(way.Analyze(x), kernel, 1 / points));
  };
  const auto has_small_table = [](const Band& band) { return band.length <= kLargestTable / band.RealWaves(); };
  const ByProducts by_products = {bands};
  if (by_products.MultiplyAdds() <= kCostOfFft * std::log2(points) && std::ranges::all_of(bands, has_small_table))
    return convolve(by_products);
  return convolve(ByFfts{bands});
}

}  // namespace
}  // namespace weft::compiler
