// What a row of the table cannot say: draws, state, and sizes that take another path.

#include <complex>
#include <map>
#include <numeric>

#include "tests/compiler/model/layers/one_layer.h"
#include "tests/support/evaluate.h"
#include "tests/support/experiments.h"

namespace weft::testing {
namespace {

using ::testing::AnyOf;
using ::testing::DoubleNear;
using ::testing::Each;
using ::testing::ElementsAre;

constexpr int64_t kDraws = 4000;

double Mean(const Numbers& values) {
  return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
}

double Variance(const Numbers& values) {
  const double squares = std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
  return squares / static_cast<double>(values.size()) - Mean(values) * Mean(values);
}

double ShareOf(double value, const Numbers& values) {
  return static_cast<double>(std::ranges::count(values, value)) / static_cast<double>(values.size());
}

Tensor Repeated(Tensor sample, int64_t count) {
  const Numbers values = sample.values;
  while (--count > 0) sample.values.insert(sample.values.end(), values.begin(), values.end());
  return sample;
}

// Bounds on statistics are about four standard deviations.
class Behaviour : public DeviceTest {
 protected:
  static OneLayer::Result InTraining(const std::string& layer, const std::vector<Tensor>& inputs, const Tensor& like) {
    const Case row = {"", layer, inputs, like, Arrays{{}}, {}, Mode::kTraining};
    OneLayer::Result result = OneLayer(row, GetParam()).Run();
    EXPECT_THAT(result.output.values, ArrayNear(OneLayer(row, Device::kReference).Run().output.values, 1e-4))
        << "every device draws the same";
    return result;
  }

  static Numbers Draw(const std::string& layer, const std::vector<Tensor>& inputs = {}) {
    return InTraining(layer, inputs, Vec(Numbers(kDraws))).output.values;
  }

  static Numbers Output(const std::string& layer, const Tensor& input, bool is_double = false) {
    return OneLayer({"", layer, {input}, input}, GetParam(), is_double ? Width::kDouble : Width::kFloat)
        .Run()
        .output.values;
  }
};

TEST_P(Behaviour, SigmoidAndSoftmaxStayOffZero) {
  EXPECT_THAT(Output(Operator("Sigmoid"), Vec({-100, 100})), ElementsAre(0x1p-23, 1 - 0x1p-23));
  EXPECT_THAT(Output("softmax {}", Vec({-500, 0})), ElementsAre(0x1p-63, 1));
}

TEST_P(Behaviour, DoubleKeepsItsDigits) {
  EXPECT_THAT(Output("uniform_hash {}", kA, true), ArrayNear(Numbers{0.53876254, 0.9291725}, 1e-7));
  EXPECT_NEAR(Output(Operator("ErfInv"), Vec({1 - 0x1p-24}), true)[0], 3.8325068569007104, 1e-12);
  EXPECT_NEAR(Output(Operator("ErfInv"), Vec({0x1p-100}), true)[0], 6.991097746438969e-31, 1e-44);
}

TEST_P(Behaviour, InTopKTakesNanLast) {
  const Tensor x = Vec({NAN, -HUGE_VAL, 2, NAN, HUGE_VAL, -HUGE_VAL});
  EXPECT_THAT(Output("in_top_k { k: 0 }", x), Each(0));
  EXPECT_THAT(Output("in_top_k { k: 3 }", x), ElementsAre(0, 1, 1, 0, 1, 0));
  EXPECT_THAT(Output("in_top_k { k: 5 }", x), ElementsAre(1, 1, 1, 0, 1, 1));
}

TEST_P(Behaviour, InTopKOfALongSampleBreaksTiesByPosition) {
  const auto marked = [&](int k, double rest, const std::map<int, double>& entries) {
    Numbers x(1000, rest);
    for (const auto& [position, value] : entries) x[position] = value;
    const Numbers y = Output(absl::StrCat("in_top_k { k: ", k, " }"), Vec(x));
    std::vector<int> positions;
    for (int i = 0; i < std::ssize(y); ++i) positions.insert(positions.end(), static_cast<size_t>(y[i]), i);
    return positions;
  };
  EXPECT_THAT(marked(4, 0, {{999, 9}, {998, 5}, {500, 5}, {70, 5}, {71, 6}, {3, NAN}}), ElementsAre(70, 71, 500, 999));
  EXPECT_THAT(marked(4, NAN, {{990, -HUGE_VAL}, {400, 1}}), ElementsAre(0, 1, 400, 990));
}

TEST_P(Behaviour, ATensorMayBeEmpty) {
  const Experiment experiment = Experiment::FromText(R"(model {
    layer { name: "x" input { data_field: "samples" } }
    layer { name: "none" parents: "x" slice { slice_points: [1, 1] } }
    layer { name: "y" parents: "none" reshape { dims: [2, -1] } } })");
  EXPECT_THAT(EvaluateLayer(experiment, "y", {2}, {1, 2}, GetParam()), ::testing::IsEmpty());
}

TEST_P(Behaviour, DropoutKeepsItsShareAndMasksTheGradientAlike) {
  const Tensor ones = Vec(Numbers(kDraws, 1));
  const auto [output, gradients] = InTraining("dropout { keep_prob: 0.25 }", {ones}, ones);
  EXPECT_THAT(output.values, Each(AnyOf(0, 4)));
  EXPECT_NEAR(ShareOf(4, output.values), 0.25, 0.028);
  EXPECT_EQ(gradients[0], output.values);
}

TEST_P(Behaviour, SeluDropoutKeepsMeanAndVariance) {
  // With q = -1 and p = 1/2, a = 2 / sqrt(3) and b = a / 2.
  const double a = 2 / std::numbers::sqrt3;
  const Numbers y = Draw("selu_dropout { keep_prob: 0.5 alpha: 1 scale: 1 }", {Vec(Numbers(kDraws, 1))});
  EXPECT_THAT(y, Each(AnyOf(DoubleNear(1.5 * a, 1e-6), DoubleNear(-0.5 * a, 1e-6))));
  const Numbers z = Draw("selu_dropout { keep_prob: 0.8 }", {Vec(Repeated(Vec({1, -1}), kDraws / 2).values)});
  EXPECT_NEAR(Mean(z), 0, 0.05);
  EXPECT_NEAR(Variance(z), 1, 0.05);
}

TEST_P(Behaviour, NoiseHasItsDistribution) {
  const Numbers normal = Draw("gaussian { mean: 3 stdev: 2 neuron_dims: 4000 }");
  EXPECT_NEAR(Mean(normal), 3, 0.13);
  EXPECT_NEAR(Variance(normal), 4, 0.36);
  EXPECT_NEAR(std::ranges::count_if(normal, [](double x) { return x > 7; }), 0.02275 * kDraws, 38);
  EXPECT_NEAR(Variance(Draw("gaussian { neuron_dims: 4000 }")), 1, 0.09);
  const Numbers uniform = Draw("uniform { min: -1 max: 5 neuron_dims: 4000 }");
  EXPECT_THAT(uniform, Each(DoubleNear(2, 3)));
  EXPECT_NEAR(Variance(uniform), 3, 0.17);
  EXPECT_NEAR(Mean(Draw("uniform { neuron_dims: 4000 }")), 0.5, 0.02);
  const Numbers coins = Draw("bernoulli { prob: 0.25 neuron_dims: 4000 }");
  EXPECT_THAT(coins, Each(AnyOf(0, 1)));
  EXPECT_NEAR(Mean(coins), 0.25, 0.028);
}

TEST_P(Behaviour, DrawsFollowTheirProbabilities) {
  const Tensor p = Vec({.25, 0, .75});
  const Numbers values = Draw("discrete_random { values: [7, 8, 9] dims: 4000 }", {p});
  EXPECT_THAT(values, Each(AnyOf(7, 9)));
  EXPECT_NEAR(ShareOf(7, values), 0.25, 0.028);

  const Tensor many = Repeated(p, 1000);
  const Numbers hot = InTraining("categorical_random {}", {many}, many).output.values;
  std::array<double, 3> counts{};
  for (size_t i = 0; i < hot.size(); ++i) counts[i % 3] += hot[i];
  EXPECT_THAT(counts, ElementsAre(DoubleNear(250, 55), 0, 1000 - counts[0]));
}

TEST_P(Behaviour, CutoutZeroesASquareOfItsOwnInEachSample) {
  constexpr int64_t kSamples = 50, kPlane = 400;
  const Tensor images = Repeated({{2, 20, 20}, Numbers(2 * kPlane, 1)}, kSamples);
  const Numbers y = InTraining("cutout {}", {images, Repeated(Vec({3}), kSamples)}, images).output.values;
  std::set<int64_t> corners;
  int whole_squares = 0;
  for (auto plane = y.begin(); plane != y.end(); plane += 2 * kPlane) {
    EXPECT_TRUE(std::equal(plane, plane + kPlane, plane + kPlane)) << "the channels differ";
    const int64_t zeros = std::count(plane, plane + kPlane, 0), corner = std::find(plane, plane + kPlane, 0) - plane;
    EXPECT_THAT(zeros, AnyOf(4, 6, 9));  // The last row and column are spared.
    if (zeros == 9 && plane[corner + 42] == 0) ++whole_squares;
    corners.insert(corner);
  }
  EXPECT_GT(whole_squares, 35);
  EXPECT_GT(corners.size(), 35);
}

TEST_P(Behaviour, NoiseIsFreshAtEachStepOfEveryMode) {
  Session session(Experiment::FromText(R"(model { layer { name: "y" uniform { neuron_dims: 1 } }
                                                  objective_function { layer_term { layer: "y" } } })"),
                  {}, {.device = GetParam()});
  std::set<double> seen;
  for (const Mode mode : {Mode::kTraining, Mode::kTraining, Mode::kValidation, Mode::kValidation, Mode::kTest}) {
    session.Step(mode, {1});
    EXPECT_TRUE(seen.insert(session.FinishPass(mode).objective).second);
  }
}

TEST_P(Behaviour, SparseSgdStepsByItsOwnRate) {
  Session session(Experiment::FromText(R"(model {
      layer { name: "x" input { data_field: "samples" } }
      layer { name: "y" parents: "x" weights: "w"
              dist_embedding { num_embeddings: 2 embedding_dim: 1 sparse_sgd: true learning_rate: 0.25 } }
      weights { name: "w" initializer { constant_initializer { value: 1 } } }
      objective_function { layer_term { layer: "y" } } }
    optimizer { adam { learn_rate: 9 } })"),
                  {.samples = {{1}}}, {.device = GetParam()});
  session.Step(Mode::kTraining, {1, std::vector<float>{1}});
  EXPECT_THAT(session.weights("w").values, ElementsAre(1, 0.75));
}

TEST_P(Behaviour, EntrywiseBatchNormalizationTracksItsStatistics) {
  Session session(Experiment::FromText(R"(model { layer { name: "x" input { data_field: "samples" } }
      layer { name: "y" parents: "x" entrywise_batch_normalization { decay: 0.75 epsilon: 1 } } })"),
                  {.samples = {{2}}}, {.device = GetParam()});
  session.Step(Mode::kTraining, {2, std::vector<float>{4, 1, 8, 1}});
  EXPECT_THAT(session.weights("y_running_mean").values, ElementsAre(1.5, 0.25));
  EXPECT_THAT(session.weights("y_running_variance").values, ElementsAre(2.75, 0.75));
}

TEST_P(Behaviour, RunningStatisticsAreNeverOptimizedAndStayInAFrozenLayer) {
  const auto step = [](const std::string& freeze) {
    Session session(Experiment::FromText(R"(model { layer { name: "x" input { data_field: "samples" } }
        layer { name: "y" parents: "x" weights: ["mean", "variance"] freeze: )" +
                                         freeze + R"(
                entrywise_batch_normalization { decay: 0.75 epsilon: 1 } }
        weights { name: "mean" initializer { constant_initializer { value: 2 } } }
        weights { name: "variance" initializer { constant_initializer { value: 3 } } }
        objective_function { layer_term { layer: "y" } } }
      optimizer { adam { learn_rate: 1 adamw_weight_decay: 0.5 } })"),
                    {.samples = {{1}}}, {.device = GetParam()});
    session.Step(Mode::kTraining, {2, std::vector<float>{4, 8}});
    return Numbers{session.weights("mean").values[0], session.weights("variance").values[0],
                   session.FinishPass(Mode::kTraining).objective};
  };
  // The batch has the mean 6 and the variance 8. Frozen, the outputs are (4 - 2) / 2 and (8 - 2) / 2.
  EXPECT_THAT(step("false"), ArrayNear(Numbers{3, 4.25, 0}, 1e-6));
  EXPECT_THAT(step("true"), ArrayNear(Numbers{2, 3, 2}, 1e-6));
}

TEST_P(Behaviour, ALongFourierTransformMatchesItsDefinition) {
  for (const int64_t length : {67, 210, 4356}) {
    const Numbers x = RandomValues(length, length);
    const Numbers y = Output("dft_abs {}", {{1, length}, x});
    for (int64_t k = 0; k < length; k += 1 + length / 100) {
      std::complex<double> sum;
      for (int64_t j = 0; j < length; ++j)
        sum += x[j] * std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(j * k) / static_cast<double>(length));
      ASSERT_NEAR(y[k], std::abs(sum), 1e-4) << k << " of " << length;
    }
  }
}

TEST_P(Behaviour, ALongSampleIsSorted) {
  Numbers x = RandomValues(3, 5000);
  const Numbers y = Output("sort {}", Vec(x));
  std::ranges::sort(x);
  EXPECT_EQ(y, x);
}

INSTANTIATE_TEST_SUITE_P(Layers, Behaviour, ::testing::ValuesIn(kAllDevices), ::testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::testing
