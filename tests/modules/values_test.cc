// What modules compute, against plain loops written from the textbook equations.

#include <gmock/gmock.h>

#include <array>
#include <cmath>
#include <functional>
#include <numeric>

#include "tests/support/evaluate.h"
#include "weft/weft.h"

namespace weft::testing {
namespace {

using Dims = std::vector<int64_t>;
using Vector = std::vector<double>;

int64_t Product(const Dims& dims) { return std::reduce(dims.begin(), dims.end(), int64_t{1}, std::multiplies()); }
double Logistic(double x) { return 1 / (1 + std::exp(-x)); }
Vector Part(const Vector& values, int64_t index, int64_t size) {
  return {values.begin() + index * size, values.begin() + (index + 1) * size};
}
void Append(Vector& values, const Vector& more) { values.insert(values.end(), more.begin(), more.end()); }

// Wx + b, where W is stored column by column, or row by row if `transpose`. `b` may be empty.
Vector Affine(const Vector& w, const Vector& b, const Vector& x, bool transpose = false) {
  const size_t rows = w.size() / x.size();
  Vector y = b.empty() ? Vector(rows) : b;
  for (size_t o = 0; o < rows; ++o) {
    for (size_t i = 0; i < x.size(); ++i) y[o] += w[transpose ? i + x.size() * o : o + rows * i] * x[i];
  }
  return y;
}

class ValuesTest : public ::testing::Test {
 protected:
  // Irregular numbers in [-1, 1] that a float holds exactly.
  Vector Numbers(int64_t count) {
    Vector values(count);
    for (double& value : values) value = static_cast<float>(std::sin(0.7 * std::pow(++drawn_, 2)));
    return values;
  }

  // Appends weights with new values to `weights`, unless the count is 0.
  Vector AddWeights(int64_t count) {
    Vector values = Numbers(count);
    const Initializer initializer = ValueInitializer{.values = {values.begin(), values.end()}};
    if (count > 0) weights.emplace_back(graph, WeightsOptions{.initializer = initializer});
    return values;
  }

  // Compares `model` with `want` on a batch of two samples.
  void ExpectComputes(const Dims& dims, const std::function<Layer(Layer)>& model,
                      const std::function<Vector(const Vector&)>& want) {
    const Layer y = model(Input(graph, DataField::kSamples, {.dims = dims}));
    const Vector batch = Numbers(2 * Product(dims));
    Vector wanted = want(Part(batch, 0, Product(dims)));
    Append(wanted, want(Part(batch, 1, Product(dims))));
    EXPECT_THAT(EvaluateLayer(Export({.layers = {y}}), y.name(), dims, {batch.begin(), batch.end()}),
                ::testing::Pointwise(::testing::DoubleNear(1e-6), wanted));
    weights.clear();
  }

  Graph graph;
  std::vector<Weights> weights;

 private:
  int drawn_ = 0;
};

TEST_F(ValuesTest, Arithmetic) {
  const auto formula = [](auto x) { return (x + x) * (1 - x) / (x * x + 2) - 3 / (x - 4) + -x / 8; };
  ExpectComputes({3}, formula, [&](const Vector& x) { return Vector{formula(x[0]), formula(x[1]), formula(x[2])}; });
}

TEST_F(ValuesTest, Pooling) {
  ExpectComputes(
      {1, 4}, [](Layer x) { return MaxPool(x, {.window = {2}}); },
      [](const Vector& x) { return Vector{std::max(x[0], x[1]), std::max(x[2], x[3])}; });
  ExpectComputes(
      {1, 4}, [](Layer x) { return AveragePool(x, {.window = {3}, .stride = {2}, .padding = {1}}); },
      [](const Vector& x) { return Vector{(x[0] + x[1]) / 3, (x[1] + x[2] + x[3]) / 3}; });
}

TEST_F(ValuesTest, FullyConnected) {
  for (const bool bias : {false, true}) {
    for (const bool transpose : {false, true}) {
      const Vector w = AddWeights(24), b = AddWeights(bias ? 4 : 0);
      ExpectComputes({2, 3},
                     FullyConnectedModule(graph, {.size = 4, .bias = bias, .transpose = transpose, .weights = weights}),
                     [&](const Vector& x) { return Affine(w, b, x, transpose); });
    }
  }
}

TEST_F(ValuesTest, SelectTakesLayersAndNumbers) {
  ExpectComputes(
      {4}, [](Layer x) { return Select(GreaterConstant(x, {}), x, -7.0, {.value = 1}); },
      [](Vector x) {
        std::ranges::replace_if(x, [](double value) { return value <= 0; }, -7);
        return x;
      });
}

// Each step attends to itself and to those before it if `causal`, or else to all.
Vector Attend(const std::array<std::vector<Vector>, 3>& projections, size_t step, int64_t heads, bool causal) {
  const auto& [queries, keys, values] = projections;
  const int64_t size = std::ssize(queries[0]) / heads;
  Vector mixed(queries[0].size());
  for (int64_t head = 0; head < heads; ++head) {
    const Vector query = Part(queries[step], head, size);
    Vector shares;
    for (size_t other = 0; other < (causal ? step + 1 : keys.size()); ++other) {
      const double score = std::inner_product(query.begin(), query.end(), Part(keys[other], head, size).begin(), 0.0);
      shares.push_back(std::exp(score / std::sqrt(size)));
    }
    for (size_t other = 0; other < shares.size(); ++other) {
      for (int64_t i = head * size; i < (head + 1) * size; ++i)
        mixed[i] += shares[other] / std::reduce(shares.begin(), shares.end()) * values[other][i];
    }
  }
  return mixed;
}

TEST_F(ValuesTest, MultiheadAttention) {
  constexpr int64_t kSteps = 3, kIn = 2, kEmbed = 4, kHeads = 2;
  for (const bool fused : {false, true}) {
    std::vector<std::pair<Vector, Vector>> affine;
    for (const int64_t rows : fused ? Dims{3 * kEmbed} : Dims(3, kEmbed)) {
      const Vector w = AddWeights(rows * kIn);
      affine.emplace_back(w, AddWeights(rows));
    }
    const Vector out = AddWeights(kEmbed * kEmbed), out_bias = AddWeights(kEmbed);
    const MultiheadAttention attend(
        graph, {.embed_dim = kEmbed, .num_heads = kHeads, .self_attention = fused, .dropout = 0.5, .weights = weights});
    ExpectComputes(
        {kSteps, kIn}, [&](Layer x) { return fused ? attend(x, CausalMask(graph, kSteps)) : attend(x, x, x); },
        [&](const Vector& x) {
          std::array<std::vector<Vector>, 3> projections;
          for (int64_t step = 0; step < kSteps; ++step) {
            Vector all;
            for (const auto& [w, b] : affine) Append(all, Affine(w, b, Part(x, step, kIn)));
            for (int i = 0; i < 3; ++i) projections[i].push_back(Part(all, i, kEmbed));
          }
          Vector y;
          for (size_t step = 0; step < kSteps; ++step)
            Append(y, Affine(out, out_bias, Attend(projections, step, kHeads, fused)));
          return y;
        });
  }
}

TEST_F(ValuesTest, AnActivationKeepsItsParameters) {
  const Vector w = AddWeights(24), b = AddWeights(8);
  const auto leaky = [](Layer x) { return LeakyRelu(x, {.negative_slope = 0.25}); };
  ExpectComputes({3}, FullyConnectedModule(graph, {.size = 8, .activation = leaky, .weights = weights}),
                 [&](const Vector& x) {
                   Vector y = Affine(w, b, x);
                   EXPECT_LT(std::ranges::min(y), 0);
                   for (double& value : y) value = value > 0 ? value : value / 4;
                   return y;
                 });
}

TEST_F(ValuesTest, ChannelwiseFullyConnected) {
  for (const bool bias : {false, true}) {
    for (const bool transpose : {false, true}) {
      const Vector w = AddWeights(24), b = AddWeights(bias ? 4 : 0);
      const ChannelwiseFullyConnectedModule module(
          graph, {.size = 4, .bias = bias, .transpose = transpose, .activation = Tanh, .weights = weights});
      ExpectComputes({5, 2, 3}, module, [&](const Vector& x) {
        Vector y;
        for (int channel = 0; channel < 5; ++channel) Append(y, Affine(w, b, Part(x, channel, 6), transpose));
        for (double& value : y) value = std::tanh(value);
        return y;
      });
    }
  }
}

struct ConvolutionCase {
  std::string name;
  Dims input, output;  // Channels first.
  ConvolutionModule::Options options;
};

// The index along each axis of entry `flat` of a row-major tensor.
Dims Unravel(int64_t flat, const Dims& dims) {
  Dims index(dims.size());
  for (size_t axis = dims.size(); axis-- > 0; flat /= dims[axis]) index[axis] = flat % dims[axis];
  return index;
}

int64_t Along(const Dims& list, size_t axis) { return list[list.size() == 1 ? 0 : axis]; }

// A convolution reads a wide tensor and gives a narrow one; its transpose goes the other way with the same kernel.
Dims KernelDims(const ConvolutionCase& c) {
  const Dims &narrow = c.options.transpose ? c.input : c.output, &wide = c.options.transpose ? c.output : c.input;
  Dims dims = {narrow[0], wide[0] / c.options.groups};
  for (size_t axis = 0; axis + 1 < wide.size(); ++axis) dims.push_back(Along(c.options.kernel_size, axis));
  return dims;
}

Vector Convolve(const ConvolutionCase& c, const Vector& kernel, const Vector& bias, const Vector& x) {
  const ConvolutionModule::Options& o = c.options;
  const Dims &narrow = o.transpose ? c.input : c.output, &wide = o.transpose ? c.output : c.input;
  const Dims kernel_dims = KernelDims(c);
  Vector y(Product(c.output));
  for (int64_t n = 0; n < Product(narrow); ++n) {
    for (int64_t k = 0; k < Product(kernel_dims); ++k) {
      const Dims at = Unravel(n, narrow), tap = Unravel(k, kernel_dims);
      bool inside = tap[0] == at[0];
      int64_t w = at[0] / (narrow[0] / o.groups) * kernel_dims[1] + tap[1];
      for (size_t axis = 0; axis + 1 < wide.size(); ++axis) {
        const int64_t position =
            at[axis + 1] * Along(o.stride, axis) + tap[axis + 2] * Along(o.dilation, axis) - Along(o.padding, axis);
        inside = inside && position >= 0 && position < wide[axis + 1];
        w = w * wide[axis + 1] + position;
      }
      if (inside) y[o.transpose ? w : n] += kernel[k] * x[o.transpose ? n : w];
    }
  }
  for (int64_t i = 0; o.bias && i < std::ssize(y); ++i) y[i] += bias[Unravel(i, c.output)[0]];
  return y;
}

TEST_F(ValuesTest, Convolution) {
  std::vector<ConvolutionCase> cases = {
      {"1-D", {2, 5}, {3, 3}, {.kernel_size = {3}}},
      {"2-D without bias", {2, 4, 5}, {3, 3, 3}, {.kernel_size = {2, 3}, .bias = false}},
      {"3-D", {2, 3, 4, 3}, {2, 2, 3, 2}, {.num_dims = 3, .kernel_size = {2}}},
      {"stride", {1, 5, 7}, {2, 2, 2}, {.kernel_size = {2}, .stride = {2, 3}}},
      {"padding", {1, 3, 3}, {2, 3, 5}, {.kernel_size = {3}, .padding = {1, 2}}},
      {"dilation", {1, 5, 6}, {2, 3, 3}, {.kernel_size = {2}, .dilation = {2, 3}}},
      {"groups", {4, 4}, {6, 3}, {.kernel_size = {2}, .groups = 2}},
      {"transposed 1-D", {2, 3}, {3, 5}, {.kernel_size = {3}, .bias = false, .transpose = true}},
      {"transposed 2-D",
       {2, 3, 2},
       {3, 6, 5},
       {.kernel_size = {3}, .stride = {2}, .padding = {1, 0}, .output_padding = {1, 0}, .transpose = true}},
      {"transposed 3-D", {1, 2, 2, 2}, {2, 3, 3, 3}, {.kernel_size = {2}, .transpose = true}},
      {"transposed groups", {4, 3}, {6, 5}, {.kernel_size = {2}, .dilation = {2}, .groups = 2, .transpose = true}},
  };
  for (ConvolutionCase& c : cases) {
    SCOPED_TRACE(c.name);
    const Vector kernel = AddWeights(Product(KernelDims(c))), bias = AddWeights(c.options.bias ? c.output[0] : 0);
    c.options.out_channels = c.output[0];
    c.options.weights = weights;
    ExpectComputes(c.input, ConvolutionModule(graph, c.options),
                   [&](const Vector& x) { return Convolve(c, kernel, bias, x); });
  }
}

constexpr int64_t kSteps = 3, kInputs = 2, kSize = 4;

// The steps of a sample of dims [steps, ...], each with the remaining dims.
std::vector<Layer> Steps(Layer x, const Dims& dims) {
  std::vector<Layer> steps = Slice(x, {.slice_points = {0, 1, 2, 3}});
  for (Layer& step : steps) step = Reshape(step, {.dims = dims});
  return steps;
}

TEST_F(ValuesTest, Lstm) {
  for (const bool bias : {false, true}) {
    const Vector w = AddWeights(4 * kSize * (kInputs + kSize)), b = AddWeights(bias ? 4 * kSize : 0);
    const LstmCell cell(graph, {.size = kSize, .bias = bias, .weights = weights});
    const auto model = [&](Layer x) {
      LstmState state = cell.ZeroState();
      for (const Layer& step : Steps(x, {kInputs})) state = cell(step, state);
      return Concatenation({state.output, state.cell});
    };
    ExpectComputes({kSteps, kInputs}, model, [&](const Vector& x) {
      Vector h(kSize), c(kSize);
      for (int t = 0; t < kSteps; ++t) {
        Vector joined = Part(x, t, kInputs);
        Append(joined, h);
        const Vector z = Affine(w, b, joined);
        for (int i = 0; i < kSize; ++i) {
          c[i] = Logistic(z[kSize + i]) * c[i] + Logistic(z[2 * kSize + i]) * std::tanh(z[i]);
          h[i] = Logistic(z[3 * kSize + i]) * std::tanh(c[i]);
        }
      }
      Append(h, c);
      return h;
    });
  }
}

class GruValuesTest : public ValuesTest {
 protected:
  double time_step = 0;  // Of an implicit GRU.

  void AddCellWeights(bool bias) {
    values_ = {AddWeights(3 * kSize * kInputs), AddWeights(bias ? 3 * kSize : 0), AddWeights(3 * kSize * kSize),
               AddWeights(bias ? 3 * kSize : 0)};
  }

  // The last state of each channel, for a sample of dims [steps, channels, inputs].
  Vector FinalState(const Vector& x, int64_t channels) const {
    Vector all;
    for (int channel = 0; channel < channels; ++channel) {
      Vector h(kSize);
      for (int t = 0; t < kSteps; ++t) {
        const Vector wx = Affine(values_[0], values_[1], Part(x, t * channels + channel, kInputs));
        const Vector uh = Affine(values_[2], values_[3], h);
        for (int i = 0; i < kSize; ++i) {
          const double r = Logistic(wx[i] + uh[i]), z = Logistic(wx[kSize + i] + uh[kSize + i]);
          const double n = std::tanh(wx[2 * kSize + i] + r * uh[2 * kSize + i]), rate = time_step * (1 - z);
          h[i] = time_step > 0 ? (h[i] + rate * n) / (1 + rate) : (1 - z) * n + z * h[i];
        }
      }
      Append(all, h);
    }
    return all;
  }

  template <typename Cell>
  void ExpectUnrolls(const Cell& cell, int64_t channels, const Dims& step_dims) {
    const auto model = [&](Layer x) {
      Layer state = cell.ZeroState();
      for (const Layer& step : Steps(x, step_dims)) state = cell(step, state);
      return state;
    };
    ExpectComputes({kSteps, channels, kInputs}, model, [&](const Vector& x) { return FinalState(x, channels); });
  }

 private:
  std::array<Vector, 4> values_;
};

TEST_F(GruValuesTest, Plain) {
  for (const bool bias : {false, true}) {
    AddCellWeights(bias);
    ExpectUnrolls(GruCell(graph, {.size = kSize, .bias = bias, .weights = weights}), 1, {kInputs});
  }
}

TEST_F(GruValuesTest, Implicit) {
  time_step = 0.75;
  AddCellWeights(/*bias=*/true);
  const std::vector<Weights> of_layer = {weights[0], weights[2], weights[1], weights[3]};
  const GruModule stack(graph, {.hidden_size = kSize, .implicit_step = time_step, .weights = of_layer});
  const ImplicitGruCell cell(graph, {.size = kSize, .time_step = time_step, .weights = weights});
  const auto both = [&](const Layer& x) {
    Layer state = cell.ZeroState();
    for (const Layer& step : Steps(x, {kInputs})) state = cell(step, state);
    return Concatenation({state, stack(Reshape(x, {.dims = {kSteps, kInputs}}), {.output = "last"})});
  };
  ExpectComputes({kSteps, 1, kInputs}, both, [&](const Vector& x) {
    Vector twice = FinalState(x, 1);
    Append(twice, FinalState(x, 1));
    return twice;
  });
}

TEST_F(GruValuesTest, Channelwise) {
  for (const bool bias : {false, true}) {
    AddCellWeights(bias);
    const ChannelwiseGruCell cell(graph, {.num_channels = 5, .size = kSize, .bias = bias, .weights = weights});
    ExpectUnrolls(cell, 5, {5, kInputs});
  }
}

// With one mode, a spectral convolution maps the channels' means by the real part of its kernel.
TEST_F(ValuesTest, SpectralModules) {
  const Vector spectral = AddWeights(4), pointwise = AddWeights(2), bias = AddWeights(1);
  const SpectralConvolutionModule alone(graph, {.out_channels = 1, .modes = {1}, .weights = {weights[0]}});
  const FourierBlock block(graph, {.out_channels = 1, .modes = {1}, .activation = Tanh, .weights = weights});
  const auto both = [&](const Layer& x) { return Concatenation({alone(x), block(x)}); };
  ExpectComputes({2, 3}, both, [&](const Vector& x) {
    Vector y(3, (spectral[0] * (x[0] + x[1] + x[2]) + spectral[1] * (x[3] + x[4] + x[5])) / 3);
    y.resize(6);
    for (int i = 0; i < 3; ++i) y[3 + i] = std::tanh(y[i] + pointwise[0] * x[i] + pointwise[1] * x[3 + i] + bias[0]);
    return y;
  });
}

}  // namespace
}  // namespace weft::testing
