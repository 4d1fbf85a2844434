#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include <numbers>
#include <set>

#include "compiler/compile.h"
#include "compiler/layers/registry.h"
#include "proto/document.h"
#include "proto/schema/annotations.pb.h"
#include "tests/support/backends.h"
#include "tests/support/evaluate.h"
#include "tests/support/experiments.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;
using Numbers = std::vector<double>;

struct Operand {
  std::vector<int64_t> dims;
  std::vector<float> values;  // One sample.
};

// Expected values are worked out by hand. Weights are in `value_initializer`'s order.
struct Case {
  std::string name, layer;
  std::vector<Operand> inputs;
  Numbers want;
  std::vector<Numbers> weights{};
  Mode mode = Mode::kTest;
};

// The layer under test is "y", on line 1. Its inputs are cut from the sample.
Experiment OneLayer(const std::string& layer, const std::vector<Operand>& inputs,
                    const std::vector<Numbers>& weights = {}) {
  std::string own = "layer { name: 'y' " + layer, others, points = "0";
  size_t size = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    absl::StrAppend(&own, " parents: 'x", i, "'");
    absl::StrAppend(&points, ",", size += inputs[i].values.size());
    absl::StrAppend(&others, "layer { name: 'x", i, "' parents: 'cut' reshape { dims: [",
                    absl::StrJoin(inputs[i].dims, ","), "] } }\n");
  }
  for (size_t i = 0; i < weights.size(); ++i) {
    absl::StrAppend(&own, " weights: 'w", i, "'");
    absl::StrAppend(&others, "weights { name: 'w", i, "' initializer { value_initializer { values_d: [",
                    absl::StrJoin(weights[i], ","), "] } } }\n");
  }
  if (!inputs.empty())
    absl::StrAppend(&others, "layer { name: 'cut' parents: 'data' slice { slice_points: [", points, "] } }\n");
  return Experiment::FromText(
      absl::StrCat("model { ", own, " }\n", others, "layer { name: 'data' input { data_field: 'samples' } } }"), "f");
}

Numbers Evaluate(const Case& c, Device device) {
  std::vector<float> sample;
  for (const Operand& input : c.inputs) sample.insert(sample.end(), input.values.begin(), input.values.end());
  sample.push_back(0);
  return EvaluateLayer(OneLayer(c.layer, c.inputs, c.weights), "y", {std::ssize(sample)}, sample, device, c.mode);
}

constexpr float kLn2 = std::numbers::ln2_v<float>;
const float kLn3 = std::log(3.0F);
const Operand kA = {{2}, {1, -2}}, kB = {{2}, {4, 8}}, kSquare = {{1, 2, 2}, {-1, -2, -3, -4}};

const std::vector<Case> kCases = {
    {"Add", Operator("Add"), {kA, kB}, {5, 6}},
    {"Subtract", Operator("Subtract"), {kA, kB}, {-3, -10}},
    {"Multiply", Operator("Multiply"), {kA, kB}, {4, -16}},
    {"Divide", Operator("Divide"), {kA, kB}, {.25, -.25}},
    {"AddConstant", Operator("AddConstant", "constant: 3"), {kA}, {4, 1}},
    {"Scale", Operator("Scale", "constant: 3"), {kA}, {3, -6}},
    {"SubtractConstant", Operator("SubtractConstant", "constant: 3"), {kA}, {-2, -5}},
    {"ConstantSubtract", Operator("ConstantSubtract", "constant: 3"), {kA}, {2, 5}},
    {"Negative", Operator("Negative"), {kA}, {-1, 2}},
    {"Reciprocal", Operator("Reciprocal"), {kA}, {1, -.5}},
    {"Square", Operator("Square"), {kA}, {1, 4}},
    {"Sqrt", Operator("Sqrt"), {{{2}, {4, 9}}}, {2, 3}},
    {"Exp", Operator("Exp"), {{{2}, {0, kLn2}}}, {1, 2}},
    {"Log", Operator("Log"), {kB}, {2 * kLn2, 3 * kLn2}},
    {"Tanh", Operator("Tanh"), {{{2}, {kLn2, -kLn3}}}, {.6, -.8}},
    {"Sigmoid", Operator("Sigmoid"), {{{2}, {0, kLn3}}}, {.5, .75}},
    {"Identity", "identity {}", {kA}, {1, -2}},
    {"Split", "split {}", {kA}, {1, -2}},
    {"StopGradient", "stop_gradient {}", {kA}, {1, -2}},
    {"Relu", "relu {}", {kA}, {1, 0}},
    {"LeakyRelu", "leaky_relu {}", {kA}, {1, -.02}},
    {"Elu", "elu { alpha: 4 }", {{{2}, {500, -kLn2}}}, {500, -2}},
    {"Softmax", "softmax {}", {{{2, 2}, {500, 500, 500, -500}}}, {1. / 3, 1. / 3, 1. / 3, 0}},
    {"SoftmaxPerChannel", "softmax { softmax_mode: 'channel' }", {{{2, 2}, {0, 7, kLn3, 7}}}, {.25, .5, .75, .5}},
    {"DropoutOutsideTraining", "dropout { keep_prob: 0.1 }", {kA}, {1, -2}},
    {"Sum", "sum {}", {kA, kB, kB}, {9, 14}},
    {"WeightedSum", "weighted_sum { scaling_factors: [2, -1] }", {kA, kB}, {-2, -12}},
    {"Hadamard", "hadamard {}", {kA, kB, kA}, {4, 32}},
    {"Constant", "constant { value: 3 num_neurons: [1, 2] }", {}, {3, 3}},
    {"WeightsLayer", "weights_layer { dims: 2 }", {}, {5, 6}, {{5, 6}}},
    {"ReshapeOfNothing", "reshape { dims: [2, -1] }", {{{-1}, {}}}, {}},
    {"Concatenation", "concatenation { axis: 1 }", {{{2, 1}, {1, 2}}, {{2, 2}, {3, 4, 5, 6}}}, {1, 3, 4, 2, 5, 6}},
    {"SliceNeedNotSpan", "slice { axis: 1 slice_points: [1, 2, 3] }", {{{2, 3}, {1, 2, 3, 4, 5, 6}}}, {2, 5}},
    {"CrossEntropy", "cross_entropy {}", {{{3}, {.5, .25, 0}}, {{3}, {1, 2, 0}}}, {5 * kLn2}},
    {"CrossEntropyOfLabels",
     "cross_entropy { use_labels: true }",
     {{{2, 3}, {.5, 1, 1, 1, .25, .5}}, {{1, 3}, {0, 1, 7}}},
     {3 * kLn2}},
    {"MeanSquaredError", "mean_squared_error {}", {kA, kB}, {54.5}},
    {"AccuracyTieGoesToTheFirst", "categorical_accuracy {}", {{{3}, {1, 5, 5}}, {{3}, {0, 1, 0}}}, {1}},
    {"AccuracyMiss", "categorical_accuracy {}", {{{3}, {1, 5, 5}}, {{3}, {0, 0, 1}}}, {0}},
    {"L2Norm2", "l2_norm2 {}", {kA}, {5}},
    {"Mean", "reduction { mode: 'mean' }", {kB}, {6}},
    {"FullyConnected",
     "fully_connected { num_neurons: 3 has_bias: true }",
     {kA},
     {3, 12, 21},
     {{1, 2, 3, 4, 5, 6}, {10, 20, 30}}},
    {"FullyConnectedTransposed",
     "fully_connected { num_neurons: 3 transpose: true }",
     {kA},
     {-3, -5, -7},
     {{1, 2, 3, 4, 5, 6}}},
    {"FullyConnectedByHint", "hint_layer: 'x0' fully_connected {}", {kA}, {-2, 1}, {{0, 1, 1, 0}}},
    {"ChannelwiseFullyConnected",
     "channelwise_fully_connected { output_channel_dims: 1 }",
     {{{2, 2}, {1, 2, 3, 4}}},
     {121, 143},
     {{1, 10}, {100}}},
    {"Convolution",
     "convolution { num_dims: 1 out_channels: 1 kernel_size: 2 padding: 1 stride: 2 }",
     {{{1, 3}, {1, 2, 3}}},
     {110, 132},
     {{1, 10}, {100}}},
    {"Deconvolution",
     "deconvolution { num_dims: 1 out_channels: 1 kernel_size: 2 stride: 2 output_padding: 1 has_bias {} }",
     {{{1, 2}, {1, 2}}},
     {1, 10, 2, 20, 0},
     {{1, 10}}},
    {"MaxPoolingIgnoresPadding",
     "pooling { pool_mode: 'max' num_dims: 2 pool_dims_i: 2 pool_pads_i: 1 pool_strides_i: 2 }",
     {kSquare},
     {-1, -2, -3, -4}},
    {"AverageCountsPadding",
     "pooling { pool_mode: 'average' num_dims: 2 pool_dims_i: 2 pool_pads_i: 1 pool_strides_i: 2 }",
     {kSquare},
     {-.25, -.5, -.75, -1}},
    {"AverageNoPad",
     "pooling { pool_mode: 'average_no_pad' num_dims: 2 has_vectors: true pool_dims: [2, 2] pool_pads: [0, 1] "
     "pool_strides: [1, 1] }",
     {kSquare},
     {-2, -2.5, -3}},
    // The variance is 8 with divisor N - 1, and epsilon is 1.
    {"BatchNormalization",
     "batch_normalization { epsilon: 1 }",
     {{{1, 2}, {4, 8}}},
     {8, 12},
     {{3}, {10}},
     Mode::kTraining},
    // The variance 8 is floored at 18, which is then added too.
    {"BatchNormalizationFloor",
     "batch_normalization { epsilon: 18 }",
     {{{1, 2}, {4, 8}}},
     {9, 11},
     {{3}, {10}},
     Mode::kTraining},
    {"BatchNormalizationRunning",
     "batch_normalization { epsilon: 1 }",
     {{{1, 2}, {4, 8}}},
     {13, 19},
     {{3}, {10}, {2}, {3}}},
};

class LayerValues : public DeviceTest {};

TEST_P(LayerValues, MatchArithmeticDoneByHand) {
  for (const Case& c : kCases) EXPECT_THAT(Evaluate(c, GetParam()), ArrayNear(c.want, 1e-6)) << c.name;
}

TEST_P(LayerValues, SigmoidAndSoftmaxStayOffZero) {
  EXPECT_EQ(Evaluate({"", Operator("Sigmoid"), {{{2}, {-100, 100}}}, {}}, GetParam()), (Numbers{0x1p-23, 1 - 0x1p-23}));
  EXPECT_EQ(Evaluate({"", "softmax {}", {{{2}, {-500, 0}}}, {}}, GetParam()), (Numbers{0x1p-63, 1}));
}

TEST_P(LayerValues, DropoutKeepsItsShareWithTheSameMaskOnEveryDevice) {
  const Case dropout = {
      "", "dropout { keep_prob: 0.25 }", {{{40, 100}, std::vector(4000, 1.0F)}}, {}, {}, Mode::kTraining};
  const Numbers y = Evaluate(dropout, GetParam());
  EXPECT_THAT(y, ::testing::Each(::testing::AnyOf(0, 4)));
  EXPECT_NEAR(std::ranges::count(y, 4), 1000, 110);  // Four standard deviations.
  EXPECT_EQ(y, Evaluate(dropout, Device::kReference));
}

INSTANTIATE_TEST_SUITE_P(Layers, LayerValues, ::testing::ValuesIn(kAllDevices), ::testing::PrintToStringParamName());

TEST(Layers, EverySupportedTypeHasACase) {
  std::set<std::string> tested;
  for (const Case& c : kCases) {
    const Experiment experiment = OneLayer(c.layer, c.inputs, c.weights);
    for (const auto& layer : experiment.document().root.model().layer()) tested.insert(compiler::TypeName(layer));
  }
  std::vector<const google::protobuf::Descriptor*> types;
  const auto *layer = lbann_data::Layer::descriptor(), *op = lbann_data::Operator::descriptor();
  types.reserve(layer->nested_type_count() + op->file()->message_type_count());
  for (int i = 0; i < layer->nested_type_count(); ++i) types.push_back(layer->nested_type(i));
  for (int i = 0; i < op->file()->message_type_count(); ++i) types.push_back(op->file()->message_type(i));
  for (const auto* type : types) {
    const std::string name(absl::StripSuffix(type->name(), "Operator"));
    EXPECT_TRUE(!type->options().HasExtension(lbann_data::inputs) || tested.contains(name)) << name;
  }
}

TEST(LayerErrors, NameTheLayerItsLineAndTheCause) {
  struct Mistake {
    std::string layer;
    std::vector<Operand> inputs;
    std::string message;
    std::vector<Numbers> weights{};
  };
  const std::vector<Mistake> mistakes = {
      {"cross_entropy {}",
       {{{2, 1, 1}, {1, 2}}, kA},
       "CrossEntropy \"y\" needs inputs of one shape, but got [2,1,1] and [2]\n"
       "  f:2: note: [2,1,1] is the output of Reshape \"x0\"\n  f:3: note: [2] is the output of Reshape \"x1\"\n"
       "  hint: they hold as many entries: reshape [2,1,1] to [2]"},
      {Operator("Add"), {kA}, "Add \"y\" takes 2 parents, but has 1"},
      {"sort {}", {kA}, "sort is not supported"},
      {"", {kA}, "has no type"},
      {"operator_layer {}", {kA}, "needs exactly one operator"},
      {"parents: 'x00' relu {}",
       {kA},
       "no layer \"x00\", which is named as a parent of \"y\"\n  hint: did you mean \"x0\"?"},
      {"weights: 'w9' relu {}", {kA}, "there are no weights \"w9\""},
      {"children: 'x0' relu {}", {kA}, R"(cycle: "y" -> "x0" -> "y")"},
      {"data_layout: 'model_paralel' relu {}", {kA}, "did you mean \"model_parallel\"?"},
      {"datatype: COMPLEX_FLOAT relu {}", {kA}, "COMPLEX_FLOAT is not supported"},
      {"relu {}", {kA}, "takes 0 weights objects, but names 1", {{1}}},
      {"fully_connected {}", {kA}, "needs a positive num_neurons"},
      {"fully_connected { num_neurons: 9000000000000000000 }", {kA}, "too large"},
      {"reshape { dims: 3 }", {kA}, "cannot turn [2] (2 entries) into [3] (3 entries)"},
      {"slice { slice_points: [0, 3] }", {kA}, "cuts from 0 to 3"},
      {"concatenation { axis: 1 }", {kA}, "has axis 1, but its input [2] has the axes 0 to 0"},
      {"batch_normalization { decay: 5 }", {kA}, "decay in BatchNormalization must be from 0 to 1"},
      {"dropout {}", {kA}, "needs a keep_prob above 0"},
      {"pooling { pool_mode: 'avrage' }", {kSquare}, "did you mean \"average\"?"},
      {"pooling { pool_mode: 'max' num_dims: 2 pool_dims_i: 2 }", {kSquare}, "pool_strides_i from 1"},
      {"convolution { num_dims: 2 out_channels: 1 kernel_size: 3 }", {kSquare}, "window that spans 3"},
      {"convolution { num_dims: 2 out_channels: 2 kernel_size: 1 groups { value: 2 } }", {kSquare}, "do not divide"},
      {"input { data_field: 'labels' }", {}, "reads labels, but the data has none"},
      {"input { data_field: 'sample' }", {}, "did you mean \"samples\"?"},
  };
  for (const Mistake& mistake : mistakes) {
    const Experiment experiment = OneLayer(mistake.layer, mistake.inputs, mistake.weights);
    EXPECT_THAT(ErrorOf([&] { compiler::Summarize(experiment, {.samples = {{9}}}); }),
                AllOf(StartsWith("f:1: error: "), HasSubstr(mistake.message)));
  }
  const Experiment short_weights = OneLayer("fully_connected { num_neurons: 3 }", {kA}, {{1, 2}});
  EXPECT_THAT(ErrorOf([&] { compiler::Summarize(short_weights, {.samples = {{9}}}); }),
              StartsWith("f:3: error: weights \"w0\" need 6 values, but their initializer has 2"));
}

TEST(LayerGraph, CollapsesARepeatedParentWithAWarning) {
  const Case twice = {"", "parents: 'x0' sum {}", {kA}, {}};
  EXPECT_EQ(Evaluate(twice, Device::kReference), (Numbers{1, -2}));
  EXPECT_THAT(compiler::Summarize(OneLayer(twice.layer, twice.inputs), {.samples = {{2}}}).warnings,
              ::testing::ElementsAre(StartsWith(R"(f:1: warning: "y" names "x0" twice as a parent)")));
}

TEST(LayerGraph, ALayersOwnChildrenComeBeforeThoseThatNameIt) {
  const Experiment experiment = Experiment::FromText(R"(model {
    layer { name: "second" parents: "cut" identity {} }
    layer { name: "first" identity {} }
    layer { name: "cut" children: "first" slice { slice_points: [0, 1, 2] } }
    layer { children: "cut" input { data_field: "samples" } } })");
  EXPECT_EQ(EvaluateLayer(experiment, "first", {2}, {10, 20}), Numbers{10});
  EXPECT_EQ(EvaluateLayer(experiment, "second", {2}, {10, 20}), Numbers{20});
}

}  // namespace
}  // namespace weft::testing
