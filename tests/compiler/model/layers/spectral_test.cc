// Spectral layers against the sums that define them, at sizes that the table cannot hold.

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <complex>

#include "tests/compiler/model/layers/one_layer.h"

namespace weft::testing {
namespace {

using Sizes = std::vector<int64_t>;

int64_t ProductOf(const Sizes& sizes) { return ir::ElementCount({sizes.begin(), sizes.end()}); }

Sizes Unflatten(int64_t flat, const Sizes& sizes) {
  Sizes index(sizes.size());
  for (size_t axis = sizes.size(); axis-- > 0; flat /= sizes[axis]) index[axis] = flat % sizes[axis];
  return index;
}

// exp(2 pi i * frequency . point) at each point of the grid.
std::vector<std::complex<double>> WaveOn(const Sizes& grid, const Sizes& frequency) {
  std::vector<std::complex<double>> wave = {1};
  for (size_t axis = 0; axis < grid.size(); ++axis) {
    const double angle = 2 * std::numbers::pi * static_cast<double>(frequency[axis]) / static_cast<double>(grid[axis]);
    const std::vector<std::complex<double>> outer = std::exchange(wave, {});
    wave.resize(outer.size() * grid[axis]);
    for (int64_t j = 0; j < grid[axis]; ++j) {
      const std::complex<double> factor = std::polar(1.0, angle * static_cast<double>(j));
      for (size_t i = 0; i < outer.size(); ++i) wave[i * grid[axis] + j] = outer[i] * factor;
    }
  }
  return wave;
}

std::complex<double> CoefficientOf(const std::vector<std::complex<double>>& wave, const double* x) {
  std::complex<double> sum;
  for (size_t j = 0; j < wave.size(); ++j) sum += x[j] * std::conj(wave[j]);
  return sum;
}

struct SpectralShape {
  Sizes grid, modes;
  int64_t inputs = 2, outputs = 3;
  bool takes_ffts = false;

  Tensor OnGrid(int64_t channels) const {
    return {ir::Joined({channels}, grid), RandomValues(channels, channels * ProductOf(grid))};
  }

  Case AsCase() const {
    Sizes rows = modes;
    for (size_t axis = 0; axis + 1 < rows.size(); ++axis) rows[axis] *= 2;
    const Tensor x = OnGrid(inputs);
    const Numbers kernel = RandomValues(7, ProductOf(rows) * 2 * inputs * outputs);
    Tensor y = OnGrid(outputs);
    std::ranges::fill(y.values, 0);
    for (int64_t row = 0; row < ProductOf(rows); ++row) {
      Sizes frequency = Unflatten(row, rows);
      bool is_on_grid = 2 * frequency.back() <= grid.back();
      for (size_t axis = 0; axis + 1 < rows.size(); ++axis) {
        if (frequency[axis] >= modes[axis]) frequency[axis] -= rows[axis];
        is_on_grid = is_on_grid && -grid[axis] <= 2 * frequency[axis] && 2 * frequency[axis] < grid[axis];
      }
      if (is_on_grid) AddFrequency(frequency, &kernel[row * 2 * inputs * outputs], x.values, y.values);
    }
    const std::string layer =
        absl::StrCat("spectral_convolution { out_channels: ", outputs, " modes: [", absl::StrJoin(modes, ","), "] }");
    return {"", layer, {x}, y, kByDifferences, {kernel}};
  }

  void AddFrequency(const Sizes& frequency, const double* matrices, const Numbers& x, Numbers& y) const {
    const int64_t points = ProductOf(grid);
    const auto wave = WaveOn(grid, frequency);
    const double share =
        (frequency.back() == 0 || 2 * frequency.back() == grid.back() ? 1 : 2) / static_cast<double>(points);
    for (int64_t entry = 0; entry < inputs * outputs; ++entry) {
      const std::complex<double> factor = share * CoefficientOf(wave, &x[entry / outputs * points]) *
                                          std::complex(matrices[entry], matrices[inputs * outputs + entry]);
      for (int64_t j = 0; j < points; ++j) y[entry % outputs * points + j] += (factor * wave[j]).real();
    }
  }
};

class Spectra : public DeviceTest {};

TEST_P(Spectra, AConvolutionMatchesItsDefinitionOnAnyGrid) {
  const std::vector<SpectralShape> shapes = {{{9}, {3}},
                                             {{8, 7}, {2, 3}},
                                             {{5, 6, 8}, {2, 1, 3}},
                                             // Too coarse for the modes.
                                             {{6}, {9}},
                                             {{4, 5, 3}, {3, 4, 5}},
                                             {{1, 2}, {2, 2}, 2, 3, true},
                                             // So many modes that whole transforms cost less.
                                             {{255}, {100}, 2, 3, true},
                                             {{256}, {200}, 2, 1, true},
                                             {{150, 4}, {50, 2}, 1, 2, true},
                                             {{2, 121, 3}, {2, 55, 1}, 1, 1, true}};
  for (const SpectralShape& shape : shapes) {
    SCOPED_TRACE(absl::StrJoin(shape.grid, "x"));
    const Case row = shape.AsCase();
    OneLayer model(row, GetParam());
    const OneLayer::Result got = model.Run(), oracle = OneLayer(row, Device::kReference).Run();
    EXPECT_EQ(model.Plan(compiler::Backend::kCpu).program.function.Has(ir::Opcode::kFft), shape.takes_ffts);
    EXPECT_THAT(got.output.values, ArrayNear(row.want.values, 3e-6));
    for (size_t i = 0; i < got.gradients.size(); ++i)
      EXPECT_THAT(got.gradients[i], ArrayNear(oracle.gradients[i], 1e-5));
  }
}

TEST_P(Spectra, MagnitudesTakeAnyNumberOfAxes) {
  const Sizes grid = {3, 2, 3, 4, 5};
  const Tensor x = {ir::Joined({1}, grid), RandomValues(1, ProductOf(grid))};
  Numbers want(x.values.size());
  for (int64_t k = 0; k < std::ssize(want); ++k)
    want[k] = std::abs(CoefficientOf(WaveOn(grid, Unflatten(k, grid)), x.values.data()));
  EXPECT_THAT(OneLayer({"", "dft_abs {}", {x}, x}, GetParam()).Run().output.values, ArrayNear(want, 1e-6));
}

// The CPU does them in groups, of which the last is short, and odd sizes leave most groups unaligned.
TEST_P(Spectra, ManyTransformsMatchTheReference) {
  const Tensor x = {{67, 15, 7, 2}, RandomValues(1, 14'070)}, y = {{67, 15, 13}, Numbers(13'065)};
  const Case row = {"", "inverse_real_fft { num_dims: 2 size: 13 }", {x}, y};
  const OneLayer::Result got = OneLayer(row, GetParam()).Run(), want = OneLayer(row, Device::kReference).Run();
  EXPECT_THAT(got.output.values, ArrayNear(want.output.values, 1e-6));
  EXPECT_THAT(got.gradients[0], ArrayNear(want.gradients[0], 1e-6));
}

INSTANTIATE_TEST_SUITE_P(Layers, Spectra, ::testing::ValuesIn(kAllDevices), ::testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::testing
