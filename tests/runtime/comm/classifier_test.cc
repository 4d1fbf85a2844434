// Classifiers that are sharded by class, step by step against `PlainClassifier`.

#include "tests/runtime/comm/plain_classifier.h"
#include "tests/runtime/comm/teams.h"
#include "tests/support/experiments.h"
#include "weft/weft.h"

namespace weft::testing {
namespace {

using Numbers = std::vector<double>;
using Head = PlainClassifier::Head;
using ::testing::HasSubstr;

constexpr LayerAttributes kByClass = {.data_layout = DataLayout::kModelParallel};

struct Case {
  std::string name;
  PlainClassifier::Settings settings;
  int64_t samples, inputs, classes;
  int64_t front = 0;  // The outputs of a data-parallel layer before the classifier.
  bool has_bias = false, starts_flat = false;
};

std::vector<Case> Cases(int64_t ranks) {
  return {
      {"summed logits", {Head::kSummedLogits, 0.1}, 3 * ranks, 4, 5},
      {"summed logits with a bias", {Head::kSummedLogits, 0.6}, 2 * ranks, 7, 4, 0, true},
      {"a class on each rank", {Head::kCrossEntropy, 0.6}, 2 * ranks, 3, ranks, 0, true, true},
      {"ArcFace with a class on each rank", {Head::kArcFace, 0.1, 0.9}, ranks, 6, ranks, 3},
      {"a trained front", {Head::kCrossEntropy, 0.1, 0.9}, 2 * ranks, 5, 8, 3, true},
      {"uneven blocks and batches", {Head::kCrossEntropy, 0.1, 0.9}, 7, 5, 10, 3, true},
      {"ranks without classes or samples", {Head::kCrossEntropy, 0.1, 0.9}, 1, 5, 2, 3, true},
      {"uneven ArcFace with focal loss", {Head::kArcFace, 0.001, 0.9, 2}, 7, 5, 10, 3},
      {"ArcFace with ranks without classes", {Head::kArcFace, 0.001, 0.9}, 7, 5, 2, 3},
      {"focal loss", {Head::kCrossEntropy, 0.5, 0, 0.5}, 5, 4, 1003, 0, true},
  };
}

Experiment ModelOf(const Case& row, DataType datatype) {
  const Graph graph;
  const LayerAttributes typed = {.datatype = datatype},
                        sharded = {.datatype = datatype, .data_layout = kByClass.data_layout};
  const auto weights = [&](const char* name, const Initializer& initializer) {
    return Weights(graph, {.initializer = initializer, .name = name, .datatype = datatype});
  };
  Layer x = Input(graph, DataField::kSamples);
  const Layer labels = Input(graph, DataField::kLabels);
  const KaimingUniformInitializer kaiming = {.negative_slope = std::sqrt(5)};
  if (row.front > 0)
    x = FullyConnected(
        x, {.num_neurons = row.front, .has_bias = false, .weights = {weights("front", kaiming)}, .attributes = typed});
  if (row.settings.head == Head::kArcFace) {
    x = ArcFaceModule(graph, {.weights = {weights("matrix", UnitRowsInitializer{})}, .attributes = sharded})(x, labels);
  } else {
    std::vector<Weights> own = {row.starts_flat ? weights("matrix", ConstantInitializer{})
                                                : weights("matrix", kaiming)};
    if (row.has_bias)
      own.push_back(row.starts_flat ? weights("bias", ConstantInitializer{1})
                                    : weights("bias", BiasUniformInitializer{}));
    x = FullyConnected(x,
                       {.num_neurons = row.classes, .has_bias = row.has_bias, .weights = own, .attributes = sharded});
  }
  if (row.settings.head == Head::kArcFace || row.settings.gamma > 0) {
    x = FocalLoss(x, labels, {.gamma = row.settings.gamma, .attributes = typed});
  } else if (row.settings.head == Head::kCrossEntropy) {
    x = CrossEntropy(Softmax(x, {.attributes = typed}), labels, {.attributes = typed});
  }
  return Export({.objective = {x}}, {}, Sgd{.learn_rate = row.settings.rate, .momentum = row.settings.momentum});
}

void ExpectFiveStepsToMatch(Case row, DataType datatype, const Team& team) {
  SCOPED_TRACE(row.name + (datatype == DataType::kDouble ? " in float64" : " in float32"));
  const double tolerance = datatype == DataType::kDouble ? 1e-9 : 1e-5;
  const DataDims data = {.samples = {{row.inputs}}, .labels = {{row.classes}}, .integer_labels = true};
  Session session(ModelOf(row, datatype), data, team.options);
  const auto read = [&](const char* name, bool exists) { return exists ? session.weights(name).values : Numbers(); };
  if (team.options.device != Device::kReference) row.settings.rate = static_cast<float>(row.settings.rate);
  PlainClassifier plain(row.settings, static_cast<int>(row.classes), read("front", row.front > 0), read("matrix", true),
                        read("bias", row.has_bias));
  for (uint64_t step = 0; step < 5; ++step) {
    const Numbers samples = RandomValues(step, row.samples * row.inputs);
    Numbers labels = RandomValues(100 + step, row.samples, 0, static_cast<double>(row.classes));
    for (double& label : labels) label = std::floor(label);
    session.Step(Mode::kTraining,
                 {row.samples, ShareOf(samples, row.samples, team), ShareOf(labels, row.samples, team)});
    EXPECT_THAT(Numbers{session.FinishPass(Mode::kTraining).objective},
                ArrayNear(Numbers{plain.Step(samples, labels)}, tolerance));
    if (step != 0 && step != 4) continue;
    EXPECT_THAT(read("front", row.front > 0), ArrayNear(plain.front(), tolerance));
    EXPECT_THAT(read("matrix", true), ArrayNear(plain.matrix(), tolerance));
    EXPECT_THAT(read("bias", row.has_bias), ArrayNear(plain.bias(), tolerance));
  }
}

class Classifiers : public TeamTest {};

TEST_P(Classifiers, TrainAsThePlainFormulasDo) {
  InTeamsOfEverySize([](const Team& team) {
    for (const Case& row : Cases(team.size)) {
      ExpectFiveStepsToMatch(row, DataType::kDouble, team);
      if (GetParam() != Fabric::kReference) ExpectFiveStepsToMatch(row, DataType::kFloat, team);
    }
  });
}

TEST_P(Classifiers, ArcFaceHasFiniteGradientsAtCosinesOfOne) {
  InTeamsOf(4, [](const Team& team) {
    const Graph graph;
    const Weights matrix(graph, {.initializer = ValueInitializer{.values = {1, -1, 0, 0, 0, 1}}, .name = "matrix"});
    const Layer labels = Input(graph, DataField::kLabels);
    const Layer scores =
        ArcFace(Input(graph, DataField::kSamples), labels, {.scale = 1, .weights = {matrix}, .attributes = kByClass});
    Session session(Export({.objective = {scores}}, {}, Sgd{.learn_rate = 1}),
                    {.samples = {{2}}, .labels = {{3}}, .integer_labels = true}, team.options);
    session.Step(Mode::kTraining, {1, ShareOf({2, 0}, 1, team), ShareOf({0}, 1, team)});
    EXPECT_NEAR(session.FinishPass(Mode::kTraining).objective, std::cos(0.5) - 1, 1e-6);
    // Only the third class's row can turn.
    EXPECT_THAT(session.weights("matrix").values, ArrayNear(Numbers{1, 0, -1, 0, -1, 1}, 1e-6));
  });
}

TEST_P(Classifiers, AccuraciesGiveTiesToTheLowerClass) {
  InTeamsOfEverySize([](const Team& team) {
    // Every sample's scores are the bias, so the classes rank 1, 3, 6, 0, 4, 5, 2.
    const Graph graph;
    const Weights bias(graph, {.initializer = ValueInitializer{.values = {2, 5, -1, 5, 2, 0, 5}}});
    const Layer scores = FullyConnected(Input(graph, DataField::kSamples),
                                        {.num_neurons = 7,
                                         .has_bias = true,
                                         .weights = {Weights(graph, {.initializer = ConstantInitializer{}}), bias},
                                         .attributes = kByClass});
    const Layer labels = Input(graph, DataField::kLabels);
    Model model = {.metrics = {{CategoricalAccuracy(scores, labels), "best"}}};
    for (int k = 1; k <= 7; ++k)
      model.metrics.emplace_back(TopKCategoricalAccuracy(scores, labels, {.k = k}), std::to_string(k));
    Session session(Export(model), {.samples = {{1}}, .labels = {{7}}, .integer_labels = true}, team.options);
    const Numbers classes = {1, 3, 3, 6, 0, 4, 4, 4, 2, 1};
    session.Step(Mode::kTest, {10, ShareOf(Numbers(10, 1), 10, team), ShareOf(classes, 10, team)});
    Numbers got;
    for (const MetricValue& metric : session.FinishPass(Mode::kTest).metrics) got.push_back(metric.value);
    EXPECT_THAT(got, ArrayNear(Numbers{0.2, 0.2, 0.4, 0.5, 0.6, 0.9, 0.9, 1}, 1e-12));
  });
}

TEST_P(Classifiers, InitialWeightsDoNotDependOnTheRanks) {
  const Graph graph;
  const Layer x = Input(graph, DataField::kSamples);
  Model model;
  for (const Initializer& initializer :
       std::vector<Initializer>{XavierUniformInitializer{}, UnitRowsInitializer{}, NormalInitializer{}}) {
    for (const bool transpose : {false, true}) {
      const std::vector weights = {Weights(graph, {.initializer = initializer}),
                                   Weights(graph, {.initializer = BiasUniformInitializer{}})};
      model.objective.emplace_back(FullyConnected(
          x,
          {.num_neurons = 10, .has_bias = true, .transpose = transpose, .weights = weights, .attributes = kByClass}));
    }
  }
  const DataDims data = {.samples = {{3}}};
  const Session alone(Export(model), data, {.device = Device::kReference});
  InTeamsOf(3, [&](const Team& team) {
    const Session sharded(Export(model), data, team.options);
    for (const std::string& name : alone.weights_names())
      EXPECT_EQ(sharded.weights(name).values, alone.weights(name).values) << name;
  });
}

TEST_P(Classifiers, ALabelOutOfRangeIsRefusedBeforeTheStep) {
  InTeamsOf(1, [](const Team& team) {
    Session session(ModelOf(Cases(1)[5], DataType::kFloat),
                    {.samples = {{5}}, .labels = {{10}}, .integer_labels = true}, team.options);
    for (const auto& [label, text] : {std::pair{10.F, "10"}, {-1.F, "-1"}, {2.5F, "2.5"}, {std::nanf(""), "nan"}}) {
      EXPECT_THAT(ErrorOf([&, given = label] {
                    session.Step(Mode::kTraining, {2, std::vector<float>(10), std::vector{9.F, given}});
                  }),
                  HasSubstr(std::string("sample 1 of the mini-batch has the label ") + text +
                            ", but labels are whole numbers from 0 to 9"));
    }
  });
}

INSTANTIATE_TEST_SUITE_P(Fabrics, Classifiers, ::testing::ValuesIn(kAllFabrics), ::testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::testing
