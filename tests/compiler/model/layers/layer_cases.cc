#include <numbers>

#include "tests/compiler/model/layers/cases.h"

namespace weft::testing {
namespace {

const Tensor kMatrix = {{2, 3}, {1, 2, 4, -1, 0, 3}}, kSquare = {{1, 2, 2}, {-1, -2, -3, -4}};
const Tensor kImage = {{1, 3, 4}, {1, 5, 2, 7, 3, 0, 8, 4, 6, 9, -1, 2}};
const Tensor kScores = Vec({1, 5, 5, 3});

// clang-format off
std::vector<Case> Activations() {
  return {
      {"Identity", "identity {}", {kA}, kA},
      {"IdentityZero", "identity_zero {}", {kA}, kA},
      {"IdentityZeroWhileFrozen", "freeze: true identity_zero {}", {kA}, Vec({0, 0}), kFlat},
      {"Relu", "relu {}", {Vec({1, 0, -2})}, Vec({1, 0, 0}), Arrays{{1, 0, 0}}},
      {"LeakyRelu", "leaky_relu {}", {Vec({1, 0, -2})}, Vec({1, 0, -.02}), Arrays{{1, .01, .01}}},
      {"Elu", "elu { alpha: 4 }", {Vec({3, -kLn2})}, Vec({3, -2})},
      {"EluFarOut", "elu {}", {Vec({500, -500})}, Vec({500, -1})},
      {"Softmax", "softmax {}", {{{2, 2}, {500, 500, 500, -500}}}, {{2, 2}, {1. / 3, 1. / 3, 1. / 3, 0}}},
      {"SoftmaxPerChannel", "softmax { softmax_mode: 'channel' }", {{{2, 2}, {0, 7, kLn3, 7}}}, {{2, 2}, {.25, .5, .75, .5}}},
      {"LogSoftmax", "log_softmax {}", {{{2, 1}, {0, kLn3}}}, {{2, 1}, {-2 * kLn2, kLn3 - 2 * kLn2}}},
      {"LogSoftmaxHasNoFloor", "log_softmax {}", {Vec({-500, 0})}, Vec({-500, 0})},
      {"ChannelwiseSoftmax", "channelwise_softmax {}", {{{2, 1, 2}, {0, kLn3, 7, 7}}}, {{2, 1, 2}, {.25, .75, .5, .5}}},
      {"ChannelwiseSoftmaxAlongOneAxis", "channelwise_softmax { dim: -2 single_dim_mode: true }",
       {{{1, 2, 2}, {0, 7, kLn3, 7}}}, {{1, 2, 2}, {.25, .5, .75, .5}}},
      {"DropoutOutsideTraining", "dropout { keep_prob: 0.1 }", {kA}, kA},
      {"SeluDropoutOutsideTraining", "selu_dropout { keep_prob: 0.1 }", {kA}, kA},
  };
}

std::vector<Case> Transforms() {
  return {
      {"Input", "input { data_field: 'samples' }", {}, kMatrix, kFlat},
      {"Constant", "constant { value: 3 num_neurons: [1, 2] }", {}, {{1, 2}, {3, 3}}, kFlat},
      {"WeightsLayer", "weights_layer { dims: 2 }", {}, Vec({5, 6}), kByDifferences, {{5, 6}}},
      {"MiniBatchIndex", "mini_batch_index {}", {}, {{1}, {0, 1, 2}}, kFlat},
      {"MiniBatchSize", "mini_batch_size {}", {}, {{1}, {3, 3, 3}}, kFlat},
      {"Split", "split {}", {kA}, kA},
      {"Evaluation", "evaluation {}", {kA}, kA},
      {"StopGradient", "stop_gradient {}", {kA}, kA, kFlat},
      {"Dummy", "dummy {}", {kA}, kA, kFlat},
      {"Sum", "sum {}", {kA, kB, kB}, Vec({9, 14})},
      {"WeightedSum", "weighted_sum { scaling_factors: [2, -1] }", {kA, kB}, Vec({-2, -12})},
      {"Hadamard", "hadamard {}", {kA, kB, kA}, Vec({4, 32})},
      {"CrossGridSum", "cross_grid_sum {}", {kA, kB}, Vec({5, 6})},
      {"CrossGridSumSlice", "cross_grid_sum_slice {}", {kA, kB}, Vec({5})},
      {"Reshape", "reshape { dims: [-1, 2, 0] }", {kMatrix}, {{3, 2, 1}, kMatrix.values}},
      {"Concatenation", "concatenation { axis: 1 }", {{{2, 1}, {1, 2}}, {{2, 2}, {3, 4, 5, 6}}}, {{2, 3}, {1, 3, 4, 2, 5, 6}}},
      {"SliceNeedNotSpan", "slice { axis: 1 slice_points: [1, 2, 3] }", {kMatrix}, {{2, 1}, {2, 0}}},
      {"Permute", "permute { axes: [2, 0, 1] }", {{{1, 2, 3}, kMatrix.values}}, {{3, 1, 2}, {1, -1, 2, 0, 4, 3}}},
      {"Tessellate", "tessellate { dims: [3, 2] }", {kMatrix}, {{3, 2}, {1, 2, -1, 0, 1, 2}}},
      {"TessellateAScalar", "tessellate { dims: 3 }", {Vec({7})}, Vec({7, 7, 7})},
      // The harness defines it as the product of its parents.
      {"External", "external { layer_name: 'product' }", {kA, kB}, Vec({4, -16})},
  };
}

// Indices lie between whole numbers, where finite differences see no change.
std::vector<Case> Indexing() {
  return {
      {"Gather", "gather {}", {Vec({10, 20, 30}), Vec({2.5, .5, 2.25, 3.5, -.5})}, Vec({30, 10, 30, 0, 0})},
      {"GatherRows", "gather { axis {} }", {kMatrix, Vec({1.5})}, {{1, 3}, {-1, 0, 3}}},
      {"GatherColumns", "gather { axis { value: 1 } }", {kMatrix, Vec({2.5, .5})}, {{2, 2}, {4, 1, 3, -1}}},
      {"Scatter", "scatter { dims: 3 }", {Vec({10, 20, 30, 40}), Vec({2.5, .5, 2.25, -1.5})}, Vec({20, 0, 40})},
      {"ScatterRows", "scatter { dims: [3, 3] axis {} }", {kMatrix, Vec({2.5, .5})}, {{3, 3}, {-1, 0, 3, 0, 0, 0, 1, 2, 4}}},
      {"ScatterColumns", "scatter { dims: [2, 2] axis { value: 1 } }", {kMatrix, Vec({1.5, .5, 1.5})}, {{2, 2}, {2, 5, 0, 2}}},
      {"Embedding", "embedding { num_embeddings: 3 embedding_dim: 2 }", {Vec({2.5, 3.5, .5, 2.5})},
       {{4, 2}, {5, 6, 0, 0, 1, 2, 5, 6}}, kByDifferences, {{1, 2, 3, 4, 5, 6}}},
      {"EmbeddingWithPadding", "embedding { num_embeddings: 3 embedding_dim: 2 padding_idx { value: 2 } }", {Vec({2, 1})},
       {{2, 2}, {0, 0, 3, 4}}, Arrays{{0, 0}, {0, 0, 1, 1, 0, 0}}, {{1, 2, 3, 4, 5, 6}}},
      {"DistEmbedding", "dist_embedding { num_embeddings: 2 embedding_dim: 2 }", {Vec({1.5})}, {{1, 2}, {3, 4}},
       kByDifferences, {{1, 2, 3, 4}}},
      {"OneHot", "one_hot { size: 3 }", {{{1}, {1.5, 3, -.5}}}, {{3}, {0, 1, 0, 0, 0, 0, 0, 0, 0}}, kFlat},
      {"Crop", "crop { dims: [1, 2, 2] }", {kImage, Vec({.3, .1, .9})}, {{1, 2, 2}, {2, 7, 8, 4}}},
      {"CropAtTheEnd", "crop { dims: 2 }", {Vec({1, 2, 3}), Vec({1})}, Vec({2, 3})},
      {"Sort", "sort {}", {kMatrix}, {{2, 3}, {-1, 0, 1, 2, 3, 4}}},
      {"SortDescending", "sort { descending: true }", {kMatrix}, {{2, 3}, {4, 3, 2, 1, 0, -1}}},
      {"InTopK", "in_top_k { k: 3 }", {Vec({3, 5, 1, 3, 3})}, Vec({1, 1, 0, 1, 0}), kFlat},
      {"InTopKOfMany", "in_top_k { k: 11 }", {Vec({3, 5, 1, 3, 3, 9, 0, 7, 3, 8, 6, 4, 4, 5})}, Vec({1, 1, 0, 1, 1, 1, 0, 1, 0, 1, 1, 1, 1, 1}), kFlat},
      {"Argmax", "argmax {}", {kScores}, Vec({1}), kFlat},
      {"Argmin", "argmin {}", {Vec({4, 2, 1, 1})}, Vec({2}), kFlat},
  };
}

std::vector<Case> LossesAndReductions() {
  const Tensor sure = {{2}, {1, 0, 0, 1}};
  const double infinity = std::numeric_limits<double>::infinity();
  return {
      {"CrossEntropy", "cross_entropy {}", {Vec({.5, .25}), Vec({1, 2})}, Vec({5 * kLn2})},
      {"CrossEntropySkipsZeroTargets", "cross_entropy {}", {sure, sure}, {{1}, {0, 0}},
       Arrays{{-1, 0, 0, -1}, {0, infinity, infinity, 0}}},
      {"CrossEntropyOfLabels", "cross_entropy { use_labels: true }",
       {{{2, 3}, {.5, 1, 1, 1, .25, .5}}, {{1, 3}, {.5, 1.5, 7}}}, Vec({3 * kLn2})},
      {"FocalLossOfTheBatchMean", "focal_loss { gamma: 2 }", {{{2}, {0, 0, 0, std::log(7)}}, {{2}, {1, 0, 1, .1}}},
       {{1}, {0.787025987, 0.787025987}}},
      {"FocalLossPerSample", "focal_loss { gamma: 2 per_sample: true }", {Vec({0, kLn3}), Vec({1, .5})}, Vec({0.939292431})},
      {"FocalLossHasNoFloor", "focal_loss {}", {Vec({-500, 0}), Vec({1, .5})}, Vec({500})},
      {"MeanSquaredError", "mean_squared_error {}", {kA, kB}, Vec({54.5})},
      {"MeanAbsoluteError", "mean_absolute_error {}", {kA, Vec({-3, 8})}, Vec({7})},
      {"AccuracyTieGoesToTheFirst", "categorical_accuracy {}", {kScores, Vec({0, 1, 0, 0})}, Vec({1}), kFlat},
      {"AccuracyTakesTheLargestLabel", "categorical_accuracy {}", {kScores, Vec({.7, .1, .1, .1})}, Vec({0}), kFlat},
      {"AccuracyMiss", "categorical_accuracy {}", {kScores, Vec({0, 0, 1, 0})}, Vec({0}), kFlat},
      {"TopKAccuracy", "top_k_categorical_accuracy { k: 3 }", {kScores, Vec({0, 0, 0, 1})}, Vec({1}), kFlat},
      {"TopKAccuracyMiss", "top_k_categorical_accuracy { k: 2 }", {kScores, Vec({0, 0, 0, 1})}, Vec({0}), kFlat},
      {"TopKAccuracyTakesTheLargestLabel", "top_k_categorical_accuracy { k: 1 }", {kScores, Vec({.1, .7, .1, .1})}, Vec({1}), kFlat},
      {"TopKAccuracyTie", "top_k_categorical_accuracy { k: 1 }", {kScores, Vec({0, 0, 1, 0})}, Vec({0}), kFlat},
      {"L1Norm", "l1_norm {}", {kA}, Vec({3})},
      {"L2Norm2", "l2_norm2 {}", {kA}, Vec({5})},
      {"ReductionSum", "reduction {}", {kMatrix}, Vec({9})},
      {"ReductionMean", "reduction { mode: 'mean' }", {kB}, Vec({6})},
      {"MultidimSum", "multidim_reduction { axes: [2, 0] }", {{{2, 3, 1}, kMatrix.values}}, Vec({0, 2, 7})},
      {"MultidimProductWithAZero", "multidim_reduction { axes: 1 mode: 'product' }", {kMatrix}, Vec({8, 0})},
      {"MultidimMax", "multidim_reduction { axes: 0 mode: 'max' }", {kMatrix}, Vec({1, 2, 4})},
      {"MultidimMinOfAll", "multidim_reduction { axes: [0, 1] mode: 'min' }", {kMatrix}, Vec({-1})},
      {"ChannelwiseMean", "channelwise_mean {}", {kMatrix}, Vec({7. / 3, 2. / 3})},
      {"Variance", "variance {}", {kMatrix}, Vec({3.5})},
      {"VarianceBiased", "variance { biased: true }", {kB}, Vec({4})},
      {"Covariance", "covariance {}", {kA, kB}, Vec({-6})},
      {"CovarianceBiased", "covariance { biased: true }", {kA, kB}, Vec({-3})},
      {"AllReduceOnOneRank", "all_reduce {}", {kA}, kA},
      {"BroadcastOnOneRank", "broadcast {}", {kA}, kA},
      {"NeighborAverageOnOneRank", "neighbor_average { topology: 'star' }", {kA}, kA},
      {"BatchwiseReduceSum", "batchwise_reduce_sum {}", {{{2}, {1, 2, 10, 20}}}, {{2}, {11, 22, 11, 22}}},
      {.name = "RowwiseWeightsNorms", .layer = "hint_layer: 'user' rowwise_weights_norms {}", .inputs = {},
       .want = Vec({5, 13}), .weights = {{3, 5, 4, 12}},
       .more_layers = "layer { name: 'pair' constant { num_neurons: 2 } } "
                      "layer { name: 'user' parents: 'pair' weights: 'w0' fully_connected { num_neurons: 2 } }"},
  };
}

std::vector<Case> Products() {
  const Tensor pair = {{2, 2}, {1, 2, 3, 4}};
  return {
      {"FullyConnected", "fully_connected { num_neurons: 3 has_bias: true }", {kA}, Vec({3, 12, 21}), kByDifferences,
       {{1, 2, 3, 4, 5, 6}, {10, 20, 30}}},
      {"ArcFace", "arc_face { scale: 2 }", {Vec({3, 4}), Vec({1, -1, 1})}, Vec({0.286018213, 1.6, -2.47634625}),
       kByDifferences, {{2, 0, -3, 0, 5, -4.5}}},
      {"ArcFaceWithFastPhi", "arc_face { margin { value: 0.25 } fast_phi: true epsilon: 0.1 }", {Vec({3, 4}), Vec({1, 1})},
       Vec({23.5854413, -51.2}), kByDifferences, {{2, 0, 0, -5}}},
      {"FullyConnectedTransposed", "fully_connected { num_neurons: 3 transpose: true }", {kA}, Vec({-3, -5, -7}),
       kByDifferences, {{1, 2, 3, 4, 5, 6}}},
      {"FullyConnectedByHint", "hint_layer: 'x0' fully_connected {}", {{{1, 2}, {1, -2}}}, {{1, 2}, {-2, 1}},
       kByDifferences, {{0, 1, 1, 0}}},
      {"ChannelwiseFullyConnected", "channelwise_fully_connected { output_channel_dims: 1 }", {pair},
       {{2, 1}, {121, 143}}, kByDifferences, {{1, 10}, {100}}},
      {"ChannelwiseScaleBias", "channelwise_scale_bias {}", {pair}, {{2, 2}, {12, 14, 29, 32}}, kByDifferences,
       {{2, 3, 10, 20}}},
      {"EntrywiseScaleBias", "entrywise_scale_bias {}", {kA}, Vec({12, 14}), kByDifferences, {{2, 3, 10, 20}}},
      {"MatMul", "matmul {}", {pair, kMatrix}, {{2, 3}, {-1, 2, 10, -1, 6, 24}}},
      {"MatMulTransposed", "matmul { transpose_a: true transpose_b: true }", {kMatrix, pair}, {{3, 2}, {-1, -1, 2, 6, 10, 24}}},
      {"MatMulBatched", "matmul {}", {{{2, 1, 2}, pair.values}, {{2, 2, 1}, {5, 6, 7, 8}}}, {{2, 1, 1}, {17, 53}}},
      {"DftAbs", "dft_abs {}", {{{1, 2, 3}, kMatrix.values}}, {{1, 2, 3}, {9, 6.244998, 6.244998, 5, 1, 1}}},
  };
}

// The weights of 2 layers with 1 input and 2 hidden units, numbered through.
Arrays StackWeights(int gates) {
  Arrays weights;
  int k = 0;
  for (const int size : {2, 4, 2, 2, 4, 4, 2, 2}) {
    for (double& value : weights.emplace_back(gates * size)) value = ((7 * k++) % 11 - 5) / 8.0;
  }
  return weights;
}

// From PyTorch, with packed sequences where there are lengths. Those lie between whole numbers, to have a gradient.
std::vector<Case> Recurrences() {
  const std::string gru = "gru { hidden_size: 2 num_layers { value: 2 } ", lstm = "lstm { hidden_size: 2 num_layers { value: 2 } ";
  const std::string solver = "parallel_in_time { max_levels: 2 max_iters: 3 fine_nrelax: 1 skip_downcycle: true } }";
  const Tensor x = {{3, 1}, {1, -2, .5}}, h = {{2, 2}, {.5, -.25, 1, 0}}, c = {{2, 2}, {-1, .5, .25, 2}};
  const Tensor padded = {{5, 1}, {1, -2, .5, 3, -1, .25, 2, 9, 9, 9}}, lengths = {{1}, {4.5, 1.5}};
  // NOLINTNEXTLINE(modernize-use-std-numbers)
  const Tensor gru_packed = {{5, 2}, {0.26734925, 0.08899602, 0.44629604, -0.02176512, 0.53132865, 0.00774266, 0.56367878,
       0.09208673, 0.56913985, 0.06468481, 0.27826941, 0.03833065, 0.42707234, 0.16432518, 0, 0, 0, 0, 0, 0}};
  const Tensor lstm_packed = {{2, 2, 2}, {0.14665025, 0.04856146, -0.06258214, -0.39138115, 0.62794942, 0.07012123, -0.09983963,
       -1.22826027, 0.14899013, -0.23912203, -0.03752456, -0.31651675, 0.28098565, -0.35110249, -0.05824499, -0.76009095}};
  return {
      {"Gru", gru + "}", {x, h},
       {{3, 2}, {0.77297491, 0.29602482, 0.64694734, 0.16505548, 0.60411581, 0.14026541}}, kByDifferences, StackWeights(3)},
      {"ImplicitGru", gru + "implicit_step: 0.5 }", {x, h},
       {{3, 2}, {0.91892331, 0.10029878, 0.85157928, 0.14373128, 0.79692442, 0.17858341}}, kByDifferences, StackWeights(3)},
      {"GruWithLengths", gru + "has_lengths: true }", {padded, lengths}, gru_packed, kByDifferences, StackWeights(3)},
      {"GruStates", gru + "has_lengths: true output: 'states' }", {padded, lengths},
       {{2, 2}, {-0.30588786, 0.54684193, 0.56913985, 0.06468481, -0.21028228, -0.06801973, 0.42707234, 0.16432518}},
       kByDifferences, StackWeights(3)},
      {"GruInParallel", gru + "has_lengths: true " + solver, {padded, lengths}, gru_packed, kByDifferences, StackWeights(3)},
      {"Lstm", lstm + "}", {x, h, c},
       {{3, 2}, {-0.13425844, 0.22518280, -0.15283838, 0.16521521, -0.14124219, -0.03153444}}, kByDifferences, StackWeights(4)},
      {"LstmLast", lstm + "output: 'last' }", {x}, Vec({-0.10444081, -0.34578726}), kByDifferences, StackWeights(4)},
      {"LstmStates", lstm + "has_lengths: true output: 'states' }", {padded, lengths}, lstm_packed, kByDifferences,
       StackWeights(4)},
  };
}

std::vector<Case> Windows() {
  const std::string padded = " num_dims: 2 pool_dims_i: 2 pool_pads_i: 1 pool_strides_i: 2 }";
  const auto pooling_of = [](const std::string& values, int stride) {
    return "layer { name: 'line' weights: 'line' weights_layer { dims: [1, 4] } } "
           "weights { name: 'line' optimizer { no_optimizer {} } initializer { value_initializer { values: " + values +
           " } } } layer { name: 'pool' parents: 'line' pooling { pool_mode: 'max' num_dims: 1 pool_dims_i: 2 "
           "pool_strides_i: " + std::to_string(stride) + " } }";
  };
  return {
      {"Convolution", "convolution { num_dims: 1 out_channels: 1 kernel_size: 2 padding: 1 stride: 2 }",
       {{{1, 3}, {1, 2, 3}}}, {{1, 2}, {110, 132}}, kByDifferences, {{1, 10}, {100}}},
      {"ConvolutionInDilatedGroups",
       "convolution { num_dims: 1 out_channels: 2 kernel_size: 2 dilation: 2 groups { value: 2 } has_bias {} }",
       {kMatrix}, {{2, 1}, {41, 10}}, kByDifferences, {{1, 10, 2, 4}}},
      {"Deconvolution", "deconvolution { num_dims: 1 out_channels: 1 kernel_size: 2 stride: 2 output_padding: 1 has_bias {} }",
       {{{1, 2}, {1, 2}}}, {{1, 5}, {1, 10, 2, 20, 0}}, kByDifferences, {{1, 10}}},
      {"MaxPoolingIgnoresPadding", "pooling { pool_mode: 'max'" + padded, {kSquare}, kSquare},
      {"AverageCountsPadding", "pooling { pool_mode: 'average'" + padded, {kSquare}, {{1, 2, 2}, {-.25, -.5, -.75, -1}}},
      {"AverageNoPad", "pooling { pool_mode: 'average_no_pad' num_dims: 2 has_vectors: true pool_dims: [2, 2] "
       "pool_pads: [0, 1] pool_strides: [1, 1] }", {kSquare}, {{1, 1, 3}, {-2, -2.5, -3}}},
      {.name = "Unpooling", .layer = "hint_layer: 'pool' unpooling { num_dims: 1 }", .inputs = {{{1, 2}, {10, 20}}},
       .want = {{1, 4}, {0, 10, 20, 0}}, .more_layers = pooling_of("[1, 5, 3, 2]", 2)},
      {.name = "UnpoolingOverlaps", .layer = "hint_layer: 'pool' unpooling { num_dims: 1 }", .inputs = {{{1, 3}, {-10, -20, -40}}},
       .want = {{1, 4}, {0, -10, 0, 0}}, .gradients = Arrays{{1, 1, 1}}, .more_layers = pooling_of("[1, 5, 3, 2]", 1)},
      {"Upsample", "upsample { upsample_mode: 'nearest' num_dims: 2 has_vectors: true scale_factors: [1, 2] }", {kSquare},
       {{1, 2, 4}, {-1, -1, -2, -2, -3, -3, -4, -4}}},
  };
}

std::vector<Case> Normalizations() {
  const Tensor pair = {{1, 2}, {4, 8}}, two_samples = {{2}, {4, 1, 8, 1}};
  const double third = 1. / 3;
  return {
      // The variance is 8 with divisor N - 1, and epsilon is 1.
      {"BatchNormalization", "batch_normalization { epsilon: 1 }", {pair}, {{1, 2}, {8, 12}}, kByDifferences, {{3}, {10}},
       Mode::kTraining},
      {"BatchNormalizationOverSamples", "batch_normalization { epsilon: 0.75 no_bessel_correction: true }",
       {{{1}, {1, 4, 1, 4}}}, {{1}, {8.5, 11.5, 8.5, 11.5}}, kByDifferences, {{std::numbers::sqrt3}, {10}}, Mode::kTraining},
      // The variance 8 is floored at 18, which is then added too.
      {"BatchNormalizationFloor", "batch_normalization { epsilon: 18 }", {pair}, {{1, 2}, {9, 11}},
       Arrays{{0, 0}, {0}, {2}}, {{3}, {10}}, Mode::kTraining},
      {"BatchNormalizationRunning", "batch_normalization { epsilon: 1 }", {pair}, {{1, 2}, {13, 19}},
       Arrays{{1.5, 1.5}, {4}, {2}}, {{3}, {10}, {2}, {3}}},
      {"EntrywiseBatchNormalization", "entrywise_batch_normalization { epsilon: 1 }", {two_samples},
       {{2}, {-2 * third, 0, 2 * third, 0}}, kByDifferences, {}, Mode::kTraining},
      {"EntrywiseBatchNormalizationRunning", "entrywise_batch_normalization { epsilon: 1 }", {kB}, Vec({1, 2}),
       Arrays{{.5, third}}, {{2, 2}, {3, 8}}},
      {"LayerNorm", "layer_norm {}", {kMatrix},
       {{2, 3}, {-0.29276952, 0.29276952, 1.4638476, -1.4638476, -0.87830856, 0.87830856}}},
      {"LayerNormOfRows", "layer_norm { start_dim: -1 scale: true bias: true epsilon { value: 5 } }",
       {{{2, 2}, {4, 8, 1, -3}}}, {{2, 2}, {8, 24, 12, 16}}, kByDifferences, {{3, 6}, {10, 20}}},
      {"InstanceNorm", "instance_norm { epsilon { value: 5 } }", {{{2, 2}, {4, 8, 1, -3}}},
       {{2, 2}, {-2 * third, 2 * third, 2 * third, -2 * third}}},
      {"InstanceNormOfSingleEntries", "instance_norm {}", {{{2, 1}, {4, 8}}}, {{2, 1}, {0, 0}}, kFlat},
      {"LocalResponseNormalization", "local_response_normalization { window_width: 3 lrn_alpha: 0.6 lrn_beta: 0.75 lrn_k: 2 }",
       {{{3, 2}, kMatrix.values}}, {{3, 2}, {0.28229597, 0.87738268, 1.1291839, -0.30836784, 0, 1.0606602}}},
  };
}

// What is drawn in training has tests of its own.
std::vector<Case> ImagesAndNoise() {
  return {
      {"BilinearResize", "bilinear_resize { height: 3 width: 2 }", {{{1, 2, 3}, kMatrix.values}},
       {{1, 3, 2}, {1.25, 3.5, 0.25, 2.875, -0.75, 2.25}}},
      {"Rotation", "rotation {}", {kImage, Vec({20})},
       {{1, 3, 4}, {0, 2.6548969, 3.161015, 0, 5.1853087, 3.1893662, 8, 5.0816529, 0, 0, 0.42444247, 0}}},
      {"CompositeImageTransformation", "composite_image_transformation {}", {kImage, Vec({-10}), Vec({.25, -.125}), Vec({-.4375, .375})},
       {{1, 3, 4}, {0, 3.6443058, 3.152138, 5.6864191, 0, 1.2208689, 5.796875, 4.090298, 0, 0, 0, 0}}},
      {"CutoutOfAll", "cutout {}", {kImage, Vec({100})}, {{1, 3, 4}, {0, 0, 0, 7, 0, 0, 0, 4, 6, 9, -1, 2}}},
      {"Gaussian", "gaussian { mean: 3 stdev: 2 neuron_dims: 2 training_only: true }", {}, Vec({3, 3}), kFlat},
      {"Uniform", "uniform { min: 1 max: 4 neuron_dims: 1 training_only: true }", {}, Vec({2.5}), kFlat},
      {"Bernoulli", "bernoulli { prob: 1 neuron_dims: 2 }", {}, Vec({0, 0}), kFlat},
      {"CategoricalRandom", "categorical_random {}", {Vec({.2, .3, .5})}, Vec({0, 0, 1}), kFlat},
      {"DiscreteRandom", "discrete_random { values: [7, 8, 9] dims: 2 }", {Vec({.2, .3, .5})}, Vec({9, 9}), kFlat},
      {.name = "UniformHash", .layer = "uniform_hash {}", .inputs = {kA}, .want = Vec({0.21339954, 0.97151862}),
       .gradients = kFlat, .depends_on_type = true},
  };
}

// Each differentiates a layer "f" by x0.
std::vector<Case> Derivatives() {
  const auto of_x = [](const std::string& name, const std::string& type) { return "layer { name: '" + name + "' parents: 'x0' datatype: DOUBLE " + type + " }"; };
  const std::string cubes = of_x("same", "identity {}") + of_x("again", "identity {}") + "layer { name: 'f' parents: ['x0', 'same', 'again'] datatype: DOUBLE hadamard {} }";
  const std::string product = of_x("f", "multidim_reduction { mode: 'product' axes: 0 }");
  const auto row = [](const char* name, const std::string& layer, std::vector<Tensor> inputs, Tensor want, const std::string& f) {
    return Case{.name = name, .layer = "parents: 'f' " + layer, .inputs = std::move(inputs), .want = std::move(want), .more_layers = f};
  };
  return {
      row("Gradient", "gradient {}", {kA}, Vec({3, 12}), cubes),
      row("GradientOfAProductWithZeros", "gradient {}", {Vec({0, 2, 3, -1, 0.5})}, Vec({-3, 0, 0, 0, 0}), product),
      row("DirectionalDerivative", "directional_derivative {}", {kA, kB}, Vec({12, 96}), cubes),
      row("Jacobian", "jacobian {}", {kA}, {{2, 2}, {3, 0, 0, 12}}, cubes),
      row("JacobianOfMany", "jacobian { entries: [4, 0, 1, 2, 3] }", {{{1, 5}, {1, 2, 3, 0, -1}}},
          {{1, 5, 5}, {0, 3, 0, 0, 0, 0, 0, 12, 0, 0, 0, 0, 0, 27, 0, 0, 0, 0, 0, 0, 3, 0, 0, 0, 0}}, cubes),
      row("JacobianInReverse", "jacobian { entries: [2, 0] }", {Vec({2, 3, 5})}, {{1, 2}, {6, 15}}, product),
      row("Divergence", "divergence {}", {kA}, Vec({15}), cubes),
      row("Laplacian", "laplacian {}", {kA}, Vec({6, -12}), cubes),
      row("LaplacianOfSome", "laplacian { entries: 1 }", {kA}, Vec({0, -12}), cubes),
  };
}

// The values are PyTorch's.
std::vector<Case> SpectraAndGrids() {
  return {
      {"Fft", "fft {}", {{{2, 3, 2}, kImage.values}},
       {{2, 3, 2}, {6, 12, 4.5621778, 2.3660254, -7.5621778, 0.6339746, 13, 15, 11.562178, -7.5621778, -0.56217783,
        4.5621778}}},
      {"InverseFft", "fft { num_dims: 2 inverse: true }", {{{2, 3, 2}, kImage.values}},
       {{2, 3, 2}, {3.1666667, 4.5, -1.3540593, 0.8660254, 2.6873926, -0.8660254, -1.1666667, -0.5, -1.1666667,
        -0.65470054, -1.1666667, 1.6547005}}},
      {"RealFft", "real_fft { norm: 'forward' }", {kMatrix},
       {{2, 2, 2}, {2.3333333, 0, -0.66666667, std::numbers::inv_sqrt3, 0.66666667, 0, -0.83333333, 0.8660254}}},
      {"RealFftOfAVolume", "real_fft { num_dims: 3 norm: 'ortho' }", {{{3, 2, 2}, kImage.values}},
       {{3, 2, 2, 2}, {13.279056, 0, -2.3094011, 0, std::numbers::inv_sqrt3, 0, 0, 0, -0.14433757, 0.25, -2.7424138,
        -3.25, -1.5877132, 5.75, 0.4330127, 0.25, -0.14433757, -0.25, -2.7424138, 3.25, -1.5877132, -5.75, 0.4330127,
        -0.25}}},
      {"InverseRealFftOfAnyNumbers", "inverse_real_fft { num_dims: 2 }", {{{3, 2, 2}, kImage.values}},
       {{3, 2}, {3.1666667, 0.16666667, 0.17702964, 1.2543799, -1.8436963, -1.9210466}}},
      {"InverseRealFftToALongerSize", "inverse_real_fft { size: 5 norm: 'forward' }", {{{3, 2, 2}, kImage.values}},
       {{3, 5}, {5, -11.078723, -10.465062, 5.9929256, 15.550859, 19, 0.33581978, -14.646554, -5.2419899, 15.552724, 4,
        1.5777399, 5.266893, 9.969175, 9.1861921}}},
      {"SpectralConvolution", "spectral_convolution { out_channels: 2 modes: [1, 2] }", {kImage},
       {{2, 3, 4}, {-16.337341, -7.669501, -21.806996, -30.474837, -29.353258, -23.732423, -8.5024047, -14.12324,
        -9.3094011, -27.598076, -29.690599, -11.401924, 11.671633, 6.3044344, 2.6900121, 8.0572111, 5.2330672,
        11.912874, 10.571954, 3.8921476, 4.5952995, 3.2826921, 11.238034, 12.550641}}, kByDifferences, {{-5, 2, -2, 5,
        1, -3, 4, 0, -4, 3, -1, -5, 2, -2, 5, 1}}},
      {"PadAndCrop", "pad { before: [1, -1] after: [0, 2] value: 9 }", {kMatrix},
       {{3, 4}, {9, 9, 9, 9, 2, 4, 9, 9, 0, 3, 9, 9}}},
      {"PadCircular", "pad { mode: 'circular' before: [1, 2] after: [0, 3] }", {kMatrix},
       {{3, 8}, {0, 3, -1, 0, 3, -1, 0, 3, 2, 4, 1, 2, 4, 1, 2, 4, 0, 3, -1, 0, 3, -1, 0, 3}}},
      {"PadReflect", "pad { mode: 'reflect' before: 5 after: 3 }", {{{1, 12}, kImage.values}},
       {{1, 20}, {0, 3, 7, 2, 5, 1, 5, 2, 7, 3, 0, 8, 4, 6, 9, -1, 2, -1, 9, 6}}},
      {"PadReplicate", "pad { mode: 'replicate' before: 2 }", {kMatrix},
       {{2, 7}, {1, 1, 1, 2, 4, 4, 4, -1, -1, -1, 0, 3, 3, 3}}},
      {"InterpolateByAFactor", "interpolate { scale_factors: 1.5 }", {kMatrix},
       {{2, 4}, {1, 1.5, 2.3333333, 3.6666667, -1, -0.5, 0.5, 2.5}}},
      {"InterpolateBetweenCorners", "interpolate { size: [2, 5] align_corners: true }", {kImage},
       {{1, 2, 5}, {1, 4, 3.5, 3.25, 7, 6, 8.25, 4, -0.25, 2}}},
      {"InterpolateAVolume", "interpolate { size: [3, 2, 1] }", {{{1, 2, 2, 3}, kImage.values}},
       {{1, 3, 2, 1}, {5, 3, 4.5, 1, 4, -1}}},
      {"GroupNorm", "group_norm { num_groups: 2 }", {{{4, 3}, kImage.values}},
       {{4, 3}, {-0.84016731, 0.84016731, -0.42008365, 4.3606692, 1, -1.5205019, 1.0332639, 2.1933472, 1.6133056,
        0.77027072, -7.930354, -5.3201666}}, kByDifferences, {{1, 2, -1, 3}, {0, 1, 2, -3}}},
      {"GroupNormAsItStarts", "group_norm { num_groups: 1 epsilon: 2 }", {kMatrix},
       {{2, 3}, {-0.22549381, 0.22549381, 1.127469, -1.127469, -0.67648143, 0.67648143}}},
      {"RmsNorm", "rms_norm {}", {kMatrix},
       {{2, 3}, {0.37796445, 1.5118578, -1.5118578, -0.54772248, 0, -1.6431674}}, kByDifferences, {{1, 2, -1}}},
      {"RmsNormAsItStarts", "rms_norm { num_dims: 2 epsilon: 2 }", {kMatrix},
       {{2, 3}, {0.37354368, 0.74708737, 1.4941747, -0.37354368, 0, 1.1206311}}},
  };
}
// clang-format on

}  // namespace

std::vector<Case> LayerCases() {
  std::vector<Case> all;
  for (const auto group : {Activations, Transforms, Indexing, LossesAndReductions, Products, Recurrences, Windows,
                           Normalizations, ImagesAndNoise, Derivatives, SpectraAndGrids})
    std::ranges::move(group(), std::back_inserter(all));
  return all;
}

}  // namespace weft::testing
