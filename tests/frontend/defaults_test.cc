// What the builder fills in gives a model that learns.

#include "proto/document.h"
#include "tests/graph/expect_error.h"
#include "weft/weft.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;

class Defaults : public ::testing::Test {
 protected:
  static lbann_data::LbannPB Exported(const Model& model, const Optimizer& optimizer = Sgd{}) {
    return DocumentOf(Export(model, {}, optimizer, {})).root;
  }

  static std::vector<lbann_data::Initializer> InitializersFor(const Layer& layer) {
    const lbann_data::LbannPB root = Exported({.layers = {layer}});
    std::vector<lbann_data::Initializer> all;
    for (const lbann_data::Weights& weights : root.model().weights()) all.push_back(weights.initializer());
    return all;
  }

  Graph graph;
  Layer vector = Input(graph, DataField::kSamples, {.dims = {4}});
  Layer sequence = Tessellate(Reshape(vector, {.dims = {1, 4}}), {.dims = {3, 4}});
};

TEST_F(Defaults, WeightsStartAsTheirLayersOwnWould) {
  const Weights matrix(graph, {.optimizer = Adam{}}), bias(graph), scale(graph), table(graph);
  const Weights zeros(graph, {.initializer = ConstantInitializer{}});
  Layer y =
      BatchNormalization(FullyConnected(vector, {.num_neurons = 2, .weights = {matrix, bias}}), {.weights = {scale}});
  y = FullyConnected(Embedding(y, {.num_embeddings = 5, .embedding_dim = 2, .weights = {table}}),
                     {.num_neurons = 2, .weights = {zeros}});
  const std::vector<lbann_data::Initializer> written = InitializersFor(y);
  EXPECT_TRUE(written.at(0).has_he_normal_initializer());
  EXPECT_EQ(written.at(1).initializer_type_case(), lbann_data::Initializer::INITIALIZER_TYPE_NOT_SET);
  EXPECT_EQ(written.at(2).constant_initializer().value(), 1);
  EXPECT_EQ(written.at(3).normal_initializer().standard_deviation(), 1);
  EXPECT_TRUE(written.at(4).has_constant_initializer());
}

TEST_F(Defaults, WeightsStartAsTheirModulesOwnWould) {
  const LstmCell cell(graph, {.size = 16, .weights = {Weights(graph)}});
  EXPECT_EQ(InitializersFor(cell(vector, cell.ZeroState()).output).at(0).uniform_initializer().max(), 0.25);
}

TEST_F(Defaults, OptimizersHavePyTorchsRates) {
  const Model model = {.layers = {vector}};
  EXPECT_EQ(Exported(model, Sgd{}).optimizer().sgd().learn_rate(), 0.001);
  EXPECT_EQ(Exported(model, Adam{}).optimizer().adam().learn_rate(), 0.001);
  EXPECT_EQ(Exported(model, Adagrad{}).optimizer().adagrad().learn_rate(), 0.01);
  EXPECT_EQ(Exported(model, Rmsprop{}).optimizer().rmsprop().learn_rate(), 0.01);
}

TEST_F(Defaults, AFullyConnectedLayerHasABias) {
  const Model model = {.layers = {FullyConnected(vector, {.num_neurons = 1})}};
  EXPECT_TRUE(Exported(model).model().layer().rbegin()->fully_connected().has_bias());
}

TEST_F(Defaults, AnInputOfSeveralAxesNeedsItsAxisNamed) {
  ExpectErrorHere([&] { LayerNorm(sequence); }, "needs its axis named");
  ExpectErrorHere([&] { Softmax(sequence); }, "needs its axis named");
  ExpectErrorHere([&] { LogSoftmax(sequence); }, "needs its axis named");
  const Model model = {.layers = {LayerNorm(sequence, {.start_dim = 0}), Softmax(sequence, {.softmax_mode = "channel"}),
                                  LayerNorm(vector), Softmax(Reshape(vector, {.dims = {4, 1, 1}}))}};
  EXPECT_THAT(Export(model, {}, Sgd{}, {}).ToText(), ::testing::Not(HasSubstr("needs_vector")));
}

TEST_F(Defaults, TheFileAsksForAVectorWhereTheDimsAreUnknown) {
  const Graph other;
  const Model model = {.layers = {LayerNorm(Input(other, DataField::kSamples))}};
  EXPECT_TRUE(Exported(model).model().layer(1).needs_vector());
}

TEST_F(Defaults, OnlyALossTellsWhichModelsAreBest) {
  const auto is_ascending = [](const Layer& layer) {
    const Model model = {.metrics = {{layer, "score"}},
                         .callbacks = {SaveTopkModelsCallback{.dir = "top", .k = 1, .metric = "score"}}};
    return Exported(model).model().callback(0).save_topk_models().ascending_ordering();
  };
  EXPECT_TRUE(is_ascending(MeanSquaredError(vector, Relu(vector))));
  EXPECT_THAT(ErrorOf([&] { is_ascending(Reduction(vector)); }), HasSubstr("whether more or less of \"score\""));
}

}  // namespace
}  // namespace weft::testing
