#include "tests/graph/expect_error.h"
#include "weft/arithmetic.h"
#include "weft/layers.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;
using Dims = std::vector<int64_t>;

class GraphTest : public ::testing::Test {
 protected:
  Layer In(const Dims& dims) const { return Input(graph, DataField::kSamples, {.dims = dims}); }

  Graph graph;
  Layer x = Input(graph, DataField::kSamples, {.dims = {6}, .name = "x"});
};

TEST_F(GraphTest, AutomaticNamesCountEachTypeInEachGraph) {
  EXPECT_EQ(Names(std::vector{Relu(x), Relu(x), x + 1, L2Norm2(x), FullyConnected(x, {.num_neurons = 2})}),
            "relu1 relu2 add_constant1 l2_norm2_1 fully_connected1");
  EXPECT_EQ(Names(std::vector{Weights(graph), Weights(graph)}), "weights1 weights2");
  EXPECT_EQ(Relu(Input(Graph(), DataField::kSamples)).name(), "relu1");
}

TEST_F(GraphTest, AutomaticNamesGiveWayToTheUsers) {
  const std::vector layers = {Relu(x), Tanh(x, {.name = "relu1"}), Tanh(x, {.name = "relu2"}), Relu(x)};
  EXPECT_EQ(Names(layers), "relu1_2 relu1 relu2 relu2_2");
  EXPECT_EQ(Names(std::vector{Weights(graph), Weights(graph, {.name = "weights1"})}), "weights1_2 weights1");
}

TEST_F(GraphTest, RenamingFreesTheOldName) {
  x.set_name("y");
  x.set_name("y");
  EXPECT_EQ(Names(std::vector{x, Relu(x, {.name = "x"})}), "y x");
  ExpectErrorHere([&] { x.set_name("x"); }, "the layer name \"x\" is taken");
  EXPECT_EQ(x.name(), "y");
}

TEST_F(GraphTest, RefusesBadNames) {
  ExpectErrorHere([&] { Relu(x, {.name = "x"}); }, "the layer name \"x\" is taken");
  ExpectErrorHere([&] { Relu(x, {.name = "a b"}); }, "\"a b\" is not a valid layer name");
  ExpectErrorHere([&] { x.set_name(""); }, "\"\" is not a valid layer name");
  const Weights first(graph, {.name = "x"});
  ExpectErrorHere([&] { const Weights again(graph, {.name = "x"}); }, Here(-1) + ": note: it was first given here");
}

TEST_F(GraphTest, KeepsWhatALayerWasGiven) {
  const Weights matrix(graph), bias(graph);
  const Layer hint = In({2, 2});
  const Layer y = FullyConnected(x, {.weights = {matrix}, .hint_layer = hint, .attributes = {.freeze = true}});
  y.add_weights(bias);
  EXPECT_EQ(y.graph(), graph);
  EXPECT_EQ(y.parents(), std::vector{x});
  EXPECT_EQ(x.children(), std::vector{y});
  EXPECT_EQ(y.weights(), (std::vector{matrix, bias}));
  EXPECT_EQ(y.hint_layer(), hint);
  EXPECT_EQ(y.dims(), (Dims{2, 2}));
  EXPECT_TRUE(y.attributes().freeze);
}

TEST_F(GraphTest, AHandleKeepsItsGraphAlive) {
  const Layer y = Relu(Input(Graph(), DataField::kLabels, {.name = "labels"}));
  EXPECT_EQ(Names(y.parents()), "labels");
}

TEST_F(GraphTest, OperatorsBuildTheMatchingLayers) {
  const Layer y = Relu(x);
  EXPECT_EQ(Names(std::vector{x + y, x - y, x * y, x / y, -x}), "add1 subtract1 multiply1 divide1 negative1");
  EXPECT_EQ(Names((y - x).parents()), "relu1 x");
}

TEST_F(GraphTest, ARepeatedParentGoesThroughAnIdentity) {
  const Layer sum = Sum({x, x});
  sum.add_parent(x);
  EXPECT_EQ(Names(sum.parents()), "x identity1 identity2");
  EXPECT_EQ(sum.parents()[2].parents(), std::vector{x});
  EXPECT_EQ(Names((x * x).parents()), "x identity3");
}

TEST_F(GraphTest, SlicePiecesAreLayersOfTheirOwn) {
  const std::vector<Layer> pieces = Slice(In({2, 7}), {.axis = 1, .slice_points = {1, 3, 7}, .name = "cut"});
  ASSERT_EQ(pieces.size(), 2);
  EXPECT_EQ(Relu(pieces[1]).dims(), (Dims{2, 4}));
  EXPECT_EQ(Relu(pieces[0]).dims(), (Dims{2, 2}));
  EXPECT_EQ(Names(pieces[0].parents()), "cut");
  EXPECT_EQ(pieces[0].parents()[0].children(), pieces);
}

TEST_F(GraphTest, WindowsFindTheirNumberOfAxes) {
  EXPECT_EQ(Convolution(In({3, 9}), {.out_channels = 2, .kernel_size = {3}}).dims(), (Dims{2, 7}));
  EXPECT_EQ(Convolution(In({3, 9, 8}), {.out_channels = 2, .kernel_size = {3}}).dims(), (Dims{2, 7, 6}));
  EXPECT_EQ(Deconvolution(In({3, 4, 5, 6}), {.out_channels = 1, .kernel_size = {1, 2, 3}}).dims(), (Dims{1, 4, 6, 8}));
  EXPECT_EQ(MaxPool(In({3, 9, 8}), {.window = {2}}).dims(), (Dims{3, 4, 4}));
  EXPECT_EQ(AveragePool(In({3, 9, 8}), {.window = {3, 2}, .stride = {1}, .padding = {1, 0}}).dims(), (Dims{3, 9, 7}));
}

TEST_F(GraphTest, BuildersKnowTheirDims) {
  const Layer image = In({2, 4, 6}), pooled = MaxPool(image, {.window = {2}});
  const std::vector<std::pair<Layer, Dims>> cases = {
      {Unpooling(Relu(pooled), pooled), {2, 4, 6}},
      {Upsample(image, {.scale_factors = {1, 2}}), {2, 4, 12}},
      {Pooling(image, {.pool_mode = "average_no_pad", .pool_dims = {2, 3}, .pool_strides = {2, 3}}), {2, 2, 2}},
      {Permute(image, {.axes = {2, 0, 1}}), {6, 2, 4}},
      {Matmul(image, image, {.transpose_b = true}), {2, 4, 4}},
      {Embedding(x, {.num_embeddings = 9, .embedding_dim = 3}), {6, 3}},
      {Gather(image, x, {.axis = 1}), {2, 6, 6}},
      {Gru(In({5, 3}), {.hidden_size = 7, .num_layers = 2}), {5, 7}},
      {Select(x, 1.0, x, {.value = 1}), {6}},
      {CrossGridSumSlice({x, Relu(x)})[1], {3}},
      {MiniBatchIndex(graph), {1}},
  };
  for (const auto& [layer, dims] : cases) EXPECT_EQ(layer.dims(), dims) << layer.name();
  ExpectErrorHere([&] { Matmul(image, image); }, "cannot multiply [2,4,6] by [2,4,6]");
  ExpectErrorHere([&] { Gru(image, {}); }, "needs a positive num_layers and hidden_size");
}

TEST_F(GraphTest, AShapeErrorNamesTheCallAndBothSources) {
  const Layer wide = FullyConnected(x, {.num_neurons = 256, .name = "wide"});
  const Layer narrow = FullyConnected(x, {.num_neurons = 128, .name = "narrow"});
  const std::string error = ErrorOf([&] { wide + narrow; });
  EXPECT_THAT(error, HasSubstr(Here(-1) + ": error: Add \"add1\" needs inputs of one shape, but got [256] and [128]"));
  EXPECT_THAT(error, HasSubstr(Here(-4) + ": note: [256] is the output of FullyConnected \"wide\""));
  EXPECT_THAT(error, HasSubstr(Here(-4) + ": note: [128] is the output of FullyConnected \"narrow\""));
}

TEST_F(GraphTest, RefusesBadArgumentsAtTheCall) {
  ExpectErrorHere([&] { Reshape(x, {.dims = {4}}); }, "[6]");
  ExpectErrorHere([&] { FullyConnected(x); }, "num_neurons");
  ExpectErrorHere([&] { Slice(x, {.slice_points = {0, 7}}); }, "[6]");
  ExpectErrorHere([&] { Slice(x, {.slice_points = {0}}); }, "at least 2 slice points");
  ExpectErrorHere([&] { MaxPool(In({1, 2, 2}), {.window = {3}}); }, "window");
  ExpectErrorHere([&] { Sum({}); }, "Sum needs at least one parent");
  ExpectErrorHere([&] { Input(graph, DataField::kLabels, {.dims = {0}}); }, "positive dims");
  ExpectErrorHere([&] { ChannelwiseFullyConnected(x, {.output_channel_dims = {-1}}); }, "at least 0, but is -1");
}

TEST_F(GraphTest, AFailedCallLeavesNothingBehind) {
  ExpectErrorHere([&] { Reshape(x, {.dims = {4}, .name = "y"}); }, "Reshape \"y\"");
  EXPECT_EQ(Names(Traverse({Relu(x, {.name = "y"})})), "x y");
}

TEST_F(GraphTest, RefusesHandlesOfAnotherGraph) {
  const Layer alien = Input(Graph(), DataField::kSamples, {.name = "alien"});
  const Weights weights(alien.graph(), {.name = "alien"});
  const std::string cause = "\"alien\" is from another graph";
  ExpectErrorHere([&] { x + alien; }, cause);
  ExpectErrorHere([&] { Constant(graph, {.hint_layer = alien}); }, cause);
  ExpectErrorHere([&] { FullyConnected(x, {.num_neurons = 1, .weights = {weights}}); }, cause);
  ExpectErrorHere([&] { x.add_parent(alien); }, cause);
  ExpectErrorHere([&] { x.add_weights(weights); }, cause);
  ExpectErrorHere([&] { Traverse({x, alien}); }, cause);
}

TEST_F(GraphTest, UnknownDimsSpread) {
  const Layer unknown = Input(graph, DataField::kSamples);
  EXPECT_FALSE((x + unknown).dims());
  EXPECT_FALSE(Constant(graph, {.hint_layer = unknown}).dims());
  EXPECT_FALSE(Slice(unknown, {.slice_points = {0, 1}})[0].dims());
}

TEST_F(GraphTest, ANewEdgeMakesTheDimsAfterItUnknown) {
  const Layer joined = Concatenation({x});
  const Layer piece = Slice(joined, {.slice_points = {0, 1, 2}})[1];
  const Layer like = Constant(graph, {.hint_layer = joined});
  const Layer late = In({2});
  late.add_child(joined);
  EXPECT_EQ(joined.parents(), (std::vector{x, late}));
  EXPECT_FALSE(joined.dims() || piece.dims() || like.dims());
  EXPECT_EQ(x.dims(), Dims{6});
}

TEST_F(GraphTest, TraversalIsTheSameFromEveryLayer) {
  const Layer a = Relu(x, {.name = "a"});
  const Layer sum = Sum({a}, {.name = "sum"});
  const Layer leaf = Tanh(x, {.name = "leaf"});
  const Layer hint = Constant(graph, {.num_neurons = {6}, .name = "hint"});
  const Layer late = Constant(graph, {.name = "late", .hint_layer = hint});
  Constant(graph, {.num_neurons = {1}, .name = "detached"});
  sum.add_parent(late);
  for (const Layer& root : {x, a, sum, leaf, late}) EXPECT_EQ(Names(Traverse({root})), "x a hint late sum leaf");
}

TEST_F(GraphTest, TraversalNamesTheLayersOfACycle) {
  const Layer sum = Sum({x}, {.name = "a"});
  const Layer last = Tanh(Relu(sum, {.name = "b"}), {.name = "c"});
  Relu(last, {.name = "after"});
  last.add_child(sum);
  const std::string cause = R"(Sum "a" depends on itself through the cycle "a" -> "b" -> "c" -> "a")";
  EXPECT_THAT(ErrorOf([&] { Traverse({x}); }), HasSubstr(Here(-5) + ": error: " + cause));
}

TEST_F(GraphTest, SelfEdgesAndHintsFormCyclesToo) {
  const Layer loop = Sum({In({1})}, {.name = "loop"});
  loop.add_parent(loop);
  EXPECT_THAT(ErrorOf([&] { Traverse({loop}); }), HasSubstr(R"(cycle "loop" -> "loop")"));
  const Layer sum = Sum({x}, {.name = "sum"});
  sum.add_parent(Constant(graph, {.name = "like", .hint_layer = sum}));
  EXPECT_THAT(ErrorOf([&] { Traverse({x}); }), HasSubstr(R"(cycle "sum" -> "like" -> "sum")"));
}

TEST_F(GraphTest, HandlesAHundredThousandLayers) {
  const Layer first = Sum({x});
  Layer last = first;
  for (int i = 0; i < 100'000; ++i) last = Relu(last);
  const std::vector<Layer> order = Traverse({last});
  ASSERT_EQ(order.size(), 100'002);
  EXPECT_EQ(order.back().dims(), Dims{6});
  first.add_parent(last);
  EXPECT_THAT(ErrorOf([&] { Traverse({x}); }), HasSubstr(R"("relu11" -> (99988 more) -> "relu100000" -> "sum1")"));
}

}  // namespace
}  // namespace weft::testing
