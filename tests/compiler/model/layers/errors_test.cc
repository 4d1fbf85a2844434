#include "compiler/model/compile.h"
#include "tests/compiler/model/layers/one_layer.h"
#include "tests/support/evaluate.h"
#include "tests/support/experiments.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;

struct Mistake {
  std::string layer;
  std::vector<Tensor> inputs;
  std::string message;
  Arrays weights{};
};

std::string MessageOf(const Mistake& mistake) {
  const Experiment experiment = ModelOf({"", mistake.layer, mistake.inputs, kA, kFlat, mistake.weights});
  return ErrorOf([&] { compiler::Summarize(experiment, {.samples = {{9}}}); });
}

TEST(LayerErrors, NameTheLayerItsLineAndTheCause) {
  const Tensor square = {{1, 2, 2}, {1, 2, 3, 4}}, matrix = {{2, 2}, {1, 2, 3, 4}}, one = Vec({1});
  const std::vector<Mistake> mistakes = {
      {"cross_entropy {}",
       {{{2, 1, 1}, {1, 2}}, kA},
       "CrossEntropy \"y\" needs inputs of one shape, but got [2,1,1] and [2]\n"
       "  f:2: note: [2,1,1] is the output of Reshape \"x0\"\n  f:3: note: [2] is the output of Reshape \"x1\"\n"
       "  hint: they hold as many entries: reshape [2,1,1] to [2]"},
      {Operator("Add"), {kA}, "Add \"y\" takes 2 parents, but has 1"},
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
      {"arc_face { margin { value: 4 } }", {kA, kA}, "needs a margin from 0 to below pi"},
      {"arc_face {}", {kA, matrix}, "needs a one-hot label, but got [2,2]"},
      {"focal_loss { gamma: -1 }", {kA, kA}, "gamma in FocalLoss must be 0 or more"},
      {"cross_entropy { use_labels: true }", {kA, kA}, "drop use_labels"},
      {"dropout {}", {kA}, "needs a keep_prob above 0"},
      {"pooling { pool_mode: 'avrage' }", {square}, "did you mean \"average\"?"},
      {"pooling { pool_mode: 'max' num_dims: 2 pool_dims_i: 2 }", {square}, "pool_strides_i from 1"},
      {"convolution { num_dims: 2 out_channels: 1 kernel_size: 3 }", {square}, "window that spans 3"},
      {"convolution { num_dims: 2 out_channels: 2 kernel_size: 1 groups { value: 2 } }", {square}, "do not divide"},
      {"input { data_field: 'labels' }", {}, "reads labels, but the data has none"},
      {"input { data_field: 'sample' }", {}, "did you mean \"samples\"?"},

      {Operator("Add"), {kA, one}, "needs inputs of one shape, but got [2] and [1]"},
      {Operator("Clamp", "min: 2 max: 1"), {kA}, "needs a min of at most its max 1"},
      {Operator("Select"), {kA, kA}, "3 parents in all, but has 2"},
      {"matmul {}", {matrix, {{1, 2}, {1, 2}}}, "cannot multiply [2,2] by [1,2]"},
      {"matmul {}", {kA, kA}, "needs a matrix or a batch of matrices, but got [2]"},
      {"gather {}", {matrix, kA}, "needs an axis for its input [2,2]"},
      {"gather {}", {kA, matrix}, "needs a vector of indices, but got [2,2]"},
      {"scatter { dims: 4 }", {kA, one}, "needs 2 numbers for the indices"},
      {"scatter { dims: [4, 3] axis {} }", {matrix, kA}, "cannot scatter [2,2] along axis 0 into [4,3]"},
      {"embedding { num_embeddings: 2 }", {kA}, "needs a positive embedding_dim"},
      {"one_hot { size: 3 }", {kA}, "needs 1 number for the index"},
      {"crop { dims: 3 }", {kA, one}, "cannot cut [3] out of [2]"},
      {"permute { axes: [0, 0] }", {matrix}, "names the axis 0 twice"},
      {"tessellate { dims: [2, 2] }", {kA}, "cannot fill [2,2] with [2]"},
      {"multidim_reduction { axes: 0 mode: 'prod' }", {kA}, "has an unknown mode \"prod\""},
      {"variance {}", {one}, "needs more entries than those of [1]"},
      {"argmax {}", {matrix}, "needs a vector"},
      {"layer_norm { start_dim: 2 }", {matrix}, "has start_dim 2"},
      {"gru { hidden_size: 3 }", {matrix, matrix}, "which is [1,3], but got [2,2]"},
      {"lstm { hidden_size: 2 }",
       {matrix, one},
       "takes a sequence, optionally both its initial states, but has 2 parents"},
      {"gru { hidden_size: 2 has_lengths: true }", {matrix, kA}, "needs 1 number for a sample's length, but got [2]"},
      {"lstm { hidden_size: 2 output: 'state' }",
       {matrix},
       "has an unknown output \"state\"\n  hint: did you mean \"states\""},
      {"gru { hidden_size: 2 num_layers { value: 1000000000000 } }", {matrix}, "needs a num_layers of at most 1000000"},
      {"gru { hidden_size: 2 implicit_step: 0 }", {matrix}, "implicit_step in GRU must be positive"},
      {"gru { hidden_size: 2 parallel_in_time { max_levels: 0 } }", {matrix}, "needs max_levels from 1 to"},
      {"gru { hidden_size: 2 parallel_in_time { adjoint { cfactor: [4, 1] } } }", {matrix}, "needs cfactor from 2 to"},
      {"gru { hidden_size: 2 parallel_in_time { abs_tol: nan } }",
       {matrix},
       "abs_tol in ParallelInTime must be 0 or more"},
      {"gru { hidden_size: 2 parallel_in_time { group_size: -2 } }", {matrix}, "has the negative group_size -2"},
      {"lstm { hidden_size: 2 parallel_in_time { coarse_cell: 'euler' } }",
       {matrix},
       "has an unknown coarse_cell \"euler\""},
      {"unpooling { num_dims: 2 }", {square}, "needs the max pooling layer that it reverses"},
      {"upsample { upsample_mode: 'linear' }", {square}, "has an unknown upsample_mode \"linear\""},
      {"fft {}", {{{2, 1}, {1, 2}}}, "and then one of size 2 for their real and imaginary parts, but got [2,1]"},
      {"fft { norm: 'orto' }", {matrix}, "did you mean \"ortho\"?"},
      {"real_fft { num_dims: 2 }", {kA}, "needs 2 axes of numbers to transform, but got [2]"},
      {"real_fft { num_dims: 4 }", {kA}, "needs a num_dims of 1, 2 or 3, but it is 4"},
      {"inverse_real_fft {}", {{{1, 2}, {1, 2}}}, "needs a positive size, but it is 0"},
      {"spectral_convolution { out_channels: 1 modes: 1 }", {kA}, "channels and 1 to 3 spatial axes"},
      {"spectral_convolution { out_channels: 1 }", {square}, "needs a value of modes for each spatial axis"},
      {"spectral_convolution { out_channels: 1 modes: 0 }", {square}, "needs modes from 1 to"},
      {"pad { mode: 'wrap' before: 1 }", {kA}, "has an unknown mode"},
      {"pad { before: [1, 1] }", {kA}, "for each of the last axes that it pads, but has 2 for [2]"},
      {"pad { before: [1, 1] after: 1 }", {matrix}, "needs as many values of after as of before"},
      {"pad { mode: 'reflect' before: 2 }", {kA}, "can pad axis 0 of [2] by 0 to 1 in reflect mode, but before has 2"},
      {"pad { mode: 'circular' before: 1 value: 3 }", {kA}, "has a value, which circular mode does not use"},
      {"pad { before: -1 }", {kA}, "removes all of axis 0"},
      {"interpolate { size: 2 scale_factors: 2 }", {square}, "needs exactly one of size, scale_factors and hint_layer"},
      {"interpolate { scale_factors: 0.25 }", {square}, "cannot scale an axis of 2 by 0.25"},
      {"group_norm { num_groups: 3 }", {matrix}, "has 3 groups, which do not divide its 2 channels"},
      {"rms_norm { num_dims: 3 }", {matrix}, "has num_dims 3, but its input is [2,2]"},
      {"rotation {}", {matrix, one}, "needs an image [channels, height, width]"},
      {"bernoulli { prob: 2 neuron_dims: 2 }", {}, "prob in Bernoulli must be from 0 to 1"},
      {"gaussian {}", {}, "needs neuron_dims or a hint_layer"},
      {"rowwise_weights_norms {}", {}, "which no earlier layer has given a size", {{1}}},
      {"cross_grid_sum_slice {}", {one, one}, "cannot cut the last axis of [1] into 2 equal pieces"},
      {"external { filename: 'a.so' layer_name: 'prodcut' }", {kA}, "did you mean \"product\"?"},
  };
  for (const Mistake& mistake : mistakes)
    EXPECT_THAT(MessageOf(mistake), AllOf(StartsWith("f:1: error: "), HasSubstr(mistake.message)));
  EXPECT_THAT(MessageOf({"fully_connected { num_neurons: 3 }", {kA}, "", {{1, 2}}}),
              StartsWith("f:3: error: weights \"w0\" need 6 values, but their initializer has 2"));
}

TEST(LayerErrors, ARecurrenceNeedsAStep) {
  const Experiment experiment = Experiment::FromText(R"(model {
    layer { name: "x" input { data_field: "samples" } }
    layer { name: "none" parents: "x" slice { slice_points: [1, 1] } }
    layer { name: "y" parents: "none" gru { hidden_size: 2 } } })");
  EXPECT_THAT(ErrorOf([&] { compiler::Summarize(experiment, {.samples = {{2, 3}}}); }),
              HasSubstr("GRU \"y\" needs a sequence of at least 1 step, but got [0,3]"));
}

TEST(LayerGraph, CollapsesARepeatedParentWithAWarning) {
  const Case twice = {"", "parents: 'x0' sum {}", {kA}, kA};
  EXPECT_EQ(OneLayer(twice, Device::kReference).Run().output.values, kA.values);
  EXPECT_THAT(compiler::Summarize(ModelOf(twice), {}).warnings,
              ::testing::ElementsAre(StartsWith(R"(f:1: warning: "y" names "x0" twice as a parent)")));
}

TEST(LayerGraph, AnyWhiteSpaceSeparatesTheNamesOfACallback) {
  const Experiment experiment = Experiment::FromText(R"(model {
    layer { name: "x" input { data_field: "samples" } }
    layer { name: "y" parents: "x" fully_connected { num_neurons: 1 } }
    callback { alternate_updates { layers_1: "x\r\ny\r\n" iters_1: 1 iters_2: 1 } } })");
  EXPECT_TRUE(compiler::Summarize(experiment, {.samples = {{2}}}).weights.at(0).turns.has_value());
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
