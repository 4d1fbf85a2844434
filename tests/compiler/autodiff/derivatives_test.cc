// Derivatives of whole networks, against finite differences of their predictions in float64.

#include "compiler/model/compile.h"
#include "tests/support/backends.h"
#include "tests/support/experiments.h"
#include "tests/support/training.h"
#include "weft/weft.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using Numbers = std::vector<double>;
using Shape = std::vector<int64_t>;

constexpr int64_t kSamples = 2;

int64_t SizeOf(const Shape& dims) { return ir::ElementCount({dims.begin(), dims.end()}); }
Layer Dense(Layer x, int64_t size) { return FullyConnected(x, {.num_neurons = size}); }

struct Network {
  std::string name;
  Shape dims;
  std::function<Layer(Layer)> build;
};

// Up to four sweeps run side by side, and more are stacked. The smaller of input and output decides their direction.
std::vector<Network> Networks() {
  const auto dense = [](int64_t outputs) {
    return [=](Layer x) { return Dense(Sin(Dense(Tanh(Dense(x, 7)), 6)), outputs); };
  };
  const auto convolutional = [](int64_t outputs) {
    return [=](Layer x) {
      x = MaxPool(Tanh(Convolution(x, {.out_channels = 4, .kernel_size = {2}, .padding = {1}, .groups = 2})),
                  {.window = {2}});
      x = AveragePool(Tanh(Deconvolution(x, {.out_channels = 3, .kernel_size = {2}, .stride = {2}})), {.window = {2}});
      return Dense(x, outputs);
    };
  };
  const auto attention = [](Layer x) {
    x = LayerNorm(ChannelwiseFullyConnected(x, {.output_channel_dims = {4}}), {.start_dim = -1});
    return Matmul(ChannelwiseSoftmax(Matmul(x, Tanh(x), {.transpose_b = true})), x);
  };
  return {
      {"FewForward", {3}, dense(3)},
      {"FewInReverse", {3}, dense(2)},
      {"ManyForward", {5}, dense(5)},
      {"ManyInReverse", {6}, dense(5)},
      {"ConvolutionsForward", {2, 3}, convolutional(6)},
      {"ConvolutionsInReverse", {2, 3, 3}, convolutional(5)},
      {"RecurrenceForward", {3, 2}, [](Layer x) { return Gru(x, {.hidden_size = 2}); }},
      {"RecurrenceInReverse", {4, 2}, [](Layer x) { return Lstm(x, {.hidden_size = 3, .output = "last"}); }},
      {"Attention", {3, 2}, attention},
      {"Sorting", {5}, [](Layer x) { return Sort(Tanh(Dense(x, 5))) * x; }},
      {"Linear", {2}, [](Layer x) { return Dense(x, 2); }},
  };
}

// Its outputs are "u" and that layer's derivatives.
class Trained {
 public:
  Trained(const Network& network, Device device) : dims_(network.dims), device_(device) {
    const Graph graph;
    const Layer x = Input(graph, DataField::kSamples, {.dims = dims_}), u = Identity(network.build(x), {.name = "u"});
    outputs = SizeOf(*u.dims());
    Model model = {.layers = {Jacobian(u, x, {.name = "jacobian"}), Laplacian(u, x, {.name = "laplacian"})},
                   .objective = {u},
                   .datatype = DataType::kDouble};
    if (outputs == inputs) model.layers.push_back(Divergence(u, x, {.name = "divergence"}));
    experiment_ = Export(model, {}, Sgd{});
    weights_ = Session(*experiment_, {.samples = dims_}, {.device = Device::kReference}).all_weights();
  }

  Predictor PredictorOf(const std::string& layer, const std::vector<DerivativeKind>& derivatives = {}) const {
    return {*experiment_,
            weights_,
            {.prediction = {{layer}, {{dims_}}, true, derivatives}, .max_batch_size = kSamples, .device = device_}};
  }

  static Numbers Predict(Predictor& predictor, const Numbers& samples) {
    Numbers values(kSamples * SizeOf(predictor.outputs()[0].dims));
    predictor.PredictInDouble({kSamples, samples}, {values});
    return values;
  }
  Numbers Predict(const std::string& layer, const std::vector<DerivativeKind>& derivatives = {}) const {
    Predictor predictor = PredictorOf(layer, derivatives);
    return Predict(predictor, samples);
  }

 private:
  Shape dims_;
  Device device_;
  std::optional<Experiment> experiment_;
  WeightsSet weights_;

 public:
  int64_t inputs = SizeOf(dims_), outputs = 0;
  Numbers samples = RandomValues(3, kSamples* inputs, -1, 1);
};

struct Differences {
  Numbers jacobian, laplacian, divergence = Numbers(kSamples);

  explicit Differences(const Trained& model)
      : jacobian(kSamples * model.outputs * model.inputs), laplacian(kSamples * model.outputs) {
    constexpr double kStep = 1e-4;
    Predictor predictor = model.PredictorOf("u");
    const auto at = [&](int64_t entry, double step) {
      Numbers moved = model.samples;
      for (int64_t sample = 0; sample < kSamples; ++sample) moved[sample * model.inputs + entry] += step;
      return Trained::Predict(predictor, moved);
    };
    for (int64_t entry = 0; entry < model.inputs; ++entry) {
      const Numbers behind = at(entry, -kStep), here = at(entry, 0), ahead = at(entry, kStep);
      for (int64_t i = 0; i < std::ssize(here); ++i) {
        const double slope = jacobian[i * model.inputs + entry] = (ahead[i] - behind[i]) / (2 * kStep);
        if (i % model.outputs == entry) divergence[i / model.outputs] += slope;
        laplacian[i] += (ahead[i] - 2 * here[i] + behind[i]) / (kStep * kStep);
      }
    }
  }
};

class Derivatives : public DeviceTest {};

TEST_P(Derivatives, OfLayersAndOfPredictionsMatchDifferences) {
  constexpr double kTolerance = 1e-5;
  for (const Network& network : Networks()) {
    SCOPED_TRACE(network.name);
    const Differences want(Trained(network, Device::kReference));
    const Trained model(network, GetParam());
    EXPECT_THAT(model.Predict("jacobian"), ArrayNear(want.jacobian, kTolerance));
    EXPECT_THAT(model.Predict("laplacian"), ArrayNearAtScale(want.laplacian, kTolerance, 1));
    if (GetParam() == Device::kCuda) continue;  // The rest has the same kernels.
    EXPECT_THAT(model.Predict("u", {DerivativeKind::kJacobian}), ArrayNear(want.jacobian, kTolerance));
    EXPECT_THAT(model.Predict("u", {DerivativeKind::kLaplacian}), ArrayNearAtScale(want.laplacian, kTolerance, 1));
    if (model.inputs != model.outputs) continue;
    EXPECT_THAT(model.Predict("divergence"), ArrayNear(want.divergence, kTolerance));
    EXPECT_THAT(model.Predict("u", {DerivativeKind::kDivergence}), ArrayNear(want.divergence, kTolerance));
  }
}

TEST_P(Derivatives, GiveAVectorJacobianProduct) {
  const Network network = Networks()[1];
  const Differences want(Trained(network, Device::kReference));
  const Trained model(network, GetParam());
  const Numbers factors = RandomValues(5, kSamples * model.outputs, -1, 1);
  Numbers expected(model.samples.size()), product = expected;
  for (int64_t i = 0; i < std::ssize(want.jacobian); ++i)
    expected[i / model.inputs / model.outputs * model.inputs + i % model.inputs] +=
        factors[i / model.inputs] * want.jacobian[i];
  Predictor predictor = model.PredictorOf("u");
  predictor.VectorJacobianProductInDouble({kSamples, model.samples}, {factors}, product);
  EXPECT_THAT(product, ArrayNear(expected, 1e-6));
  EXPECT_THAT(ErrorOf([&] { predictor.VectorJacobianProductInDouble({kSamples, model.samples}, {product}, product); }),
              HasSubstr("needs 4 values for the factors of u"));
}

INSTANTIATE_TEST_SUITE_P(All, Derivatives, ::testing::ValuesIn(kAllDevices), ::testing::PrintToStringParamName());

TEST(DerivativeLayers, HaveGradientsThatMatchDifferences) {
  for (const Network& network : Networks()) {
    const Graph graph;
    const Layer x = Input(graph, DataField::kSamples, {.dims = network.dims}), u = network.build(x);
    const Experiment experiment =
        Export({.objective = {L2Norm2(Jacobian(u, x)), L2Norm2(Laplacian(u, x))},
                .callbacks = {CheckGradientsCallback{.error_on_failure = true}},
                .num_epochs = 0,
                .datatype = DataType::kDouble},
               {}, Sgd{}, {SyntheticReader(Mode::kTest, {.num_samples = 3, .dims = network.dims})});
    EXPECT_EQ(ErrorOf([&] { Train(experiment, {.device = Device::kCpu}, kQuiet); }), "no error") << network.name;
  }
}

// The arithmetic of a derivative of a wide network, as a multiple of that of its value.
double SweepsOf(int64_t inputs, int64_t outputs, const std::function<Layer(Layer, Layer)>& derivative) {
  const auto flops = [&](bool is_derived) {
    const Graph graph;
    const Layer x = Input(graph, DataField::kSamples, {.dims = {inputs}});
    const Layer u = Dense(Tanh(Dense(Tanh(Dense(x, 1000)), 1000)), outputs);
    const compiler::Request request = {{.samples = {{inputs}}}, Mode::kTest, compiler::Purpose::kEvaluate, 64};
    const Experiment experiment = Export({.objective = {L2Norm2(is_derived ? derivative(u, x) : u)}}, {}, Sgd{});
    return static_cast<double>(compiler::Compile(experiment, request, {compiler::Backend::kCpu}).Flops());
  };
  return flops(true) / flops(false);
}

TEST(DerivativeLayers, TakeTheCheaperWay) {
  const auto jacobian = [](Layer u, Layer x) { return Jacobian(u, x); };
  const auto laplacian = [](Layer u, Layer x) { return Laplacian(u, x); };
  EXPECT_NEAR(SweepsOf(2, 20, jacobian), 1 + 2, 0.3);
  EXPECT_NEAR(SweepsOf(20, 2, jacobian), 1 + 2, 0.3);
  EXPECT_NEAR(SweepsOf(3, 2, laplacian), 1 + 3 + 1, 0.3);
  EXPECT_NEAR(SweepsOf(10, 2, laplacian), 1 + 10 + 1, 0.3);
}

// `layers` follow an input "x" of 3 entries, on line 2 of the file "f".
Experiment WithLayers(const std::string& layers) {
  return Experiment::FromText(
      "model { layer { name: 'x' input { data_field: 'samples' } }\n" + layers + " } optimizer { sgd {} }", "f");
}

TEST(DerivativeLayers, CountOnlyTheUsesOfTheirOwnLayer) {
  const Experiment experiment = WithLayers(
      "layer { name: 'same' parents: 'x' identity {} } layer { name: 'y' parents: ['x', 'same'] weighted_sum { "
      "scaling_factors: [2, 5] } }"
      "layer { name: 'by_same' parents: ['y', 'same'] gradient {} } layer { name: 'by_x' parents: ['y', 'x'] gradient "
      "{} }");
  Predictor predictor(experiment, {}, {.prediction = {{"by_same", "by_x"}, {{{{1}}}}}, .device = Device::kCpu});
  std::array<float, 1> by_same{}, by_x{};
  predictor.Predict({1, std::array{3.0F}}, {by_same, by_x});
  EXPECT_EQ(by_same[0], 5);
  EXPECT_EQ(by_x[0], 7);
}

TEST(DerivativeLayers, RefuseWhatHasNoMeaning) {
  const auto of = [](const std::string& y, const std::string& derivative) {
    return "layer { name: 'y' parents: 'x' " + y + " } layer { name: 'd' " + derivative + " }";
  };
  const std::string y_by_x = "parents: ['y', 'x'] ",
                    sequence = "layer { name: 's' parents: 'x' reshape { dims: [3, 1] } }";
  const std::vector<std::pair<std::string, std::string>> mistakes = {
      {of("relu {}", "parents: ['x', 'y'] gradient {}"), "swap the parents"},
      {of("relu {}", "parents: ['y', 's'] gradient {}") + sequence,
       R"(differentiates "y" by "s", which it is not computed from)"},
      {of("slice { slice_points: [0, 1, 2] }", "parents: ['z', 'y'] gradient {}") +
           "layer { name: 'z' parents: 'y' relu {} }",
       "by a piece of"},
      {of("batch_normalization {}", y_by_x + "laplacian {}"),
       R"(through BatchNormalization "y", which works across the samples)"},
      {of("batchwise_reduce_sum {}", y_by_x + "jacobian {}"), "works across the samples"},
      {of("relu {}", y_by_x + "jacobian { entries: 3 }"),
       "names the entry 3, but those of its second parent are 0 to 2"},
      {of("relu {}", y_by_x + "laplacian { entries: [1, 1] }"), "names the entry 1 twice"},
      {of("l2_norm2 {}", y_by_x + "divergence {}"), "has 1 component and 3 coordinates"},
      {of("relu {}", "parents: ['y', 'x', 's'] directional_derivative {}") + sequence,
       "needs a direction like its second parent, [3], but got [3,1]"},
      {sequence +
           "layer { name: 'y' parents: 's' gru { hidden_size: 2 parallel_in_time { max_levels: 2 } } } layer { name: "
           "'d' " +
           y_by_x + "gradient {} }",
       R"(through GRU "y", which is solved in parallel in time)"},
  };
  for (const auto& [layers, message] : mistakes) {
    const Experiment experiment = WithLayers(layers);
    EXPECT_THAT(ErrorOf([&] { compiler::Summarize(experiment, {.samples = {{3}}}); }),
                AllOf(HasSubstr("f:2: error: "), HasSubstr(message)));
  }
}

}  // namespace
}  // namespace weft::testing
