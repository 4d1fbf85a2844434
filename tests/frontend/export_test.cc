#include "proto/document.h"
#include "tests/graph/expect_error.h"
#include "weft/weft.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

// The text form on one line.
std::string Flat(const Experiment& experiment) {
  std::string flat;
  for (const char c : experiment.ToText()) {
    if (c != ' ' && c != '\n') {
      flat += c;
    } else if (!flat.ends_with(' ')) {
      flat += ' ';
    }
  }
  return flat;
}

const lbann_data::Model& ModelOf(const Experiment& experiment) { return DocumentOf(experiment).root.model(); }

// Uses a little of everything.
Experiment BuildClassifier() {
  const Graph graph;
  const Layer x = Input(graph, DataField::kSamples, {.dims = {1, 6, 6}});
  const Layer labels = Input(graph, DataField::kLabels, {.dims = {3}});
  const ConvolutionModule convolution(graph, {.out_channels = 2, .kernel_size = {3}, .activation = Relu});
  const GruCell cell(graph, {.size = 3});
  const Layer features = Reshape(MaxPool(convolution(x), {.window = {2}}), {.dims = {-1}});
  Layer state = cell.ZeroState();
  for (const Layer& step : Slice(features, {.slice_points = {0, 4, 8}})) state = cell(step, state);
  const Layer y = Softmax(state * state / 3);
  return Export({.objective = {CrossEntropy(y, labels)},
                 .regularization = {L2Term(1e-4)},
                 .metrics = {{CategoricalAccuracy(y, labels), "größe \"1\"", "%"}},
                 .callbacks = {PrintCallback{}}},
                {.mini_batch_size = 8}, Adam{.learn_rate = 0.1},
                {SyntheticReader(Mode::kTraining, {.num_samples = 16, .dims = {1, 6, 6}, .num_labels = 3})});
}

class ExportTest : public ::testing::Test {
 protected:
  Graph graph;
  Layer x = Input(graph, DataField::kSamples, {.dims = {4}, .name = "x"});
};

TEST_F(ExportTest, WritesTheFileThatOneWouldWriteByHand) {
  const Weights w(graph, {.initializer = UniformInitializer{.min = -1}, .optimizer = NoOptimizer{}, .name = "w"});
  const Layer y = 2 - FullyConnected(x, {.num_neurons = 3, .name = "fc", .weights = {w}});
  const Model model = {.objective = {{y, 0.5}},
                       .regularization = {L2Term(0.25, {w})},
                       .metrics = {y},
                       .callbacks = {StepLearningRateCallback{.step = 2, .amt = 0.5}},
                       .num_epochs = 7,
                       .name = "m"};
  const Trainer trainer = {.mini_batch_size = 5, .random_seed = 9, .callbacks = {TimerCallback{}}, .name = "t"};
  const Reader reader = MnistReader(Mode::kTest, "d", "i", "l", {.shuffle = true, .transforms = {ScaleTransform{2}}});
  const Experiment want = Experiment::FromText(R"(
    data_reader { reader { name: "mnist" role: "test" shuffle: true data_filedir: "d" data_filename: "i"
                           label_filename: "l" fraction_of_data_to_use: 1 transforms { scale { scale: 2 } } } }
    model {
      name: "m" num_epochs: 7
      objective_function { layer_term { scale_factor: 0.5 layer: "constant_subtract1" }
                           l2_weight_regularization { scale_factor: 0.25 weights: "w" } }
      metric { layer_metric { layer: "constant_subtract1" name: "constant_subtract1" } }
      layer { name: "x" children: "fc" input { data_field: "samples" } }
      layer { name: "fc" parents: "x" children: "constant_subtract1" weights: "w" fully_connected { num_neurons: 3 has_bias: true } }
      layer { name: "constant_subtract1" parents: "fc" operator_layer { ops { parameters {
        [type.googleapis.com/lbann_data.ConstantSubtractOperator] { constant: 2 } } } } }
      weights { name: "w" optimizer { no_optimizer {} } initializer { uniform_initializer { min: -1 max: 1 } } }
      callback { step_learning_rate { step: 2 amt: 0.5 } }
    }
    optimizer { adam { learn_rate: 0.01 beta1: 0.9 beta2: 0.999 eps: 1e-8 } }
    trainer { name: "t" mini_batch_size: 5 random_seed: 9 callback { timer {} } })");
  EXPECT_EQ(Export(model, trainer, Adam{.learn_rate = 0.01}, {reader}).ToText(), want.ToText());
}

TEST_F(ExportTest, ScalarOperatorsCarryTheirConstants) {
  const std::vector<std::pair<Layer, std::string>> cases = {
      {x + 2, "AddConstantOperator] { constant: 2 }"},
      {3 + x, "AddConstantOperator] { constant: 3 }"},
      {x - 4, "SubtractConstantOperator] { constant: 4 }"},
      {5 - x, "ConstantSubtractOperator] { constant: 5 }"},
      {x * 6, "ScaleOperator] { constant: 6 }"},
      {7 * x, "ScaleOperator] { constant: 7 }"},
      {x / 8, "ScaleOperator] { constant: 0.125 }"},
      {9 / x, "ScaleOperator] { constant: 9 }"},
  };
  const std::string text = Flat(Export({.layers = {x}}));
  for (const auto& [layer, parameters] : cases) {
    const size_t start = text.find("name: \"" + layer.name() + "\"");
    EXPECT_THAT(text.substr(text.find("lbann_data.", start)), StartsWith("lbann_data." + parameters));
  }
  EXPECT_EQ(Names(cases[7].first.parents()), "reciprocal1");
}

TEST_F(ExportTest, WritesAttributes) {
  const Layer y = Tanh(x, {.attributes = {.datatype = DataType::kDouble,
                                          .freeze = true,
                                          .data_layout = DataLayout::kModelParallel,
                                          .parallel_strategy = ParallelStrategy{.height_groups = 2},
                                          .grid_tag = 0}});
  y.attributes().device_allocation = DeviceAllocation::kCpu;
  const std::string text = Flat(Export({.layers = {y}}));
  EXPECT_THAT(text, HasSubstr("device_allocation: \"cpu\" datatype: DOUBLE data_layout: \"model_parallel\" "
                              "parallel_strategy { height_groups: 2 } grid_tag { } operator_layer { ops { "
                              "input_datatype: DOUBLE output_datatype: DOUBLE device_allocation: CPU"));
  EXPECT_THAT(text, HasSubstr("freeze: true"));
}

TEST_F(ExportTest, WritesEveryInitializerAndOptimizer) {
  const std::vector<std::pair<WeightsOptions, std::string>> cases = {
      {{.initializer = ConstantInitializer{2}}, "constant_initializer { value: 2 }"},
      {{.initializer = ValueInitializer{.values = {1.5}}}, "value_initializer { values: 1.5 }"},
      {{.initializer = ValueInitializer{.values_d = {0.1}}}, "value_initializer { values_d: 0.1 }"},
      {{.initializer = NumpyInitializer{"w.npy"}}, "numpy_initializer { file: \"w.npy\" }"},
      {{.initializer = NormalInitializer{.mean = 3}}, "normal_initializer { mean: 3 standard_deviation: 1 }"},
      {{.initializer = GlorotNormalInitializer{}}, "glorot_normal_initializer { }"},
      {{.initializer = GlorotUniformInitializer{}}, "glorot_uniform_initializer { }"},
      {{.initializer = HeNormalInitializer{}}, "he_normal_initializer { }"},
      {{.initializer = HeUniformInitializer{}}, "he_uniform_initializer { }"},
      {{.initializer = LecunNormalInitializer{}}, "lecun_normal_initializer { }"},
      {{.initializer = LecunUniformInitializer{}}, "lecun_uniform_initializer { }"},
      {{.optimizer = Sgd{.learn_rate = 1, .momentum = 0.5}}, "sgd { learn_rate: 1 momentum: 0.5 }"},
      {{.optimizer = Adagrad{.learn_rate = 1}}, "adagrad { learn_rate: 1 eps: 1e-08 }"},
      {{.optimizer = Rmsprop{.learn_rate = 1}}, "rmsprop { learn_rate: 1 decay_rate: 0.99 eps: 1e-08 }"},
      {{.datatype = DataType::kDouble}, "datatype: DOUBLE"},
  };
  for (const auto& [options, want] : cases) {
    const Layer y = FullyConnected(Constant(graph, {.num_neurons = {1}}), {.num_neurons = 1});
    y.add_weights(Weights(graph, options));
    EXPECT_THAT(Flat(Export({.layers = {y}})), HasSubstr(want));
  }
}

TEST_F(ExportTest, WritesReaders) {
  const std::vector<std::pair<Reader, std::string>> cases = {
      {NumpyReader(Mode::kTraining, "a.npy", LastColumn::kFeature, {.fraction_of_data_to_use = 0.5}),
       R"(name: "numpy" role: "train" data_filename: "a.npy" fraction_of_data_to_use: 0.5 disable_labels: true )"
       "disable_responses: true }"},
      {NumpyReader(Mode::kValidation, "a.npy", LastColumn::kLabel, {.absolute_sample_count = 3}),
       R"(role: "validate" data_filename: "a.npy" absolute_sample_count: 3 disable_responses: true })"},
      {NumpyReader(Mode::kTest, "a.npy", LastColumn::kResponse), "to_use: 1 disable_labels: true }"},
      {SyntheticReader(Mode::kTest, {.num_samples = 9, .dims = {2, 3}, .num_labels = 4}),
       R"(num_labels: 4 num_samples: 9 synth_dimensions: "2 3" })"},
      {SyntheticReader(Mode::kTest, {.num_samples = 9, .dims = {2}, .response_dims = {5}}),
       R"(synth_dimensions: "2" synth_response_dimensions: "5" })"},
      {Hdf5GroupsReader(Mode::kTest, "l", {.data = "d", .experiment = "e"}),
       R"(name: "hdf5_data_reader" role: "test" sample_list: "l" fraction_of_data_to_use: 1 data_schema_filename: "d" )"
       R"(experiment_schema_filename: "e" })"},
      {SmilesReader(Mode::kTest, "l", {.metadata = "m", .vocabulary = "v", .sequence_length = 7}),
       R"(name: "smiles" role: "test" sample_list: "l" fraction_of_data_to_use: 1 metadata_filename: "m" )"
       R"(vocab_filename: "v" sequence_length: 7 })"},
      {MergeFeaturesReader(Mode::kTest, "x*", "csv"),
       R"(name: "merge_features" role: "test" fraction_of_data_to_use: 1 format: "csv" data_file_pattern: "x*" })"},
      {MergeSamplesReader(Mode::kTest, "x*", "numpy"), R"(name: "merge_samples" role: "test")"},
  };
  for (const auto& [reader, want] : cases)
    EXPECT_THAT(Flat(Export({.layers = {x}}, {}, {}, {reader})), HasSubstr(want));
  const SyntheticData both = {.num_labels = 2, .response_dims = {1}};
  ExpectErrorHere([&] { SyntheticReader(Mode::kTest, both); }, "not both");
}

TEST_F(ExportTest, JagReadersShareOneMetadata) {
  const DataSetMetaData inputs = {.schema =
                                      JagSchema{.jag_input_keys = {"a"}, .independent = {{{JAG_Data::kJagInput}}}}};
  const Reader train = JagReader(Mode::kTraining, "l", inputs), test = JagReader(Mode::kTest, "m", inputs);
  EXPECT_THAT(
      Flat(Export({.layers = {x}}, {}, {}, {train, test})),
      AllOf(HasSubstr(R"(name: "jag_conduit" role: "test" sample_list: "m")"),
            HasSubstr(R"(data_set_metadata { schema { jag_input_keys: "a" independent { pieces: JAG_Input } } })")));
  ExpectErrorHere([&] { Export({.layers = {x}}, {}, {}, {train, JagReader(Mode::kTest, "m", {})}); }, "same metadata");
}

TEST_F(ExportTest, SharedWeightsAppearOnceAndAllInOrderOfCreation) {
  const Weights c(graph, {.name = "c"}), a(graph, {.name = "a"}), unused(graph), b(graph, {.name = "b"});
  Layer y = x;
  for (const Weights& w : {b, a, b, c}) y = FullyConnected(y, {.num_neurons = 4, .weights = {w}});
  const Experiment experiment = Export({.objective = {y}});
  EXPECT_EQ(Names(ModelOf(experiment).weights()), "c a b");
  EXPECT_EQ(ModelOf(experiment).layer(1).weights(0), "b");
  EXPECT_EQ(ModelOf(experiment).layer(3).weights(0), "b");
}

TEST_F(ExportTest, WritesPythonMetrics) {
  const Model model = {.layers = {x}, .python_metrics = {{.name = "n", .module = "m", .module_dir = "d"}}};
  const Experiment want = Experiment::FromText(
      R"(model { metric { python_metric { name: "n" module: "m" module_dir: "d" function: "evaluate" } } })");
  EXPECT_EQ(ModelOf(Export(model)).metric(0).DebugString(), ModelOf(want).metric(0).DebugString());
}

TEST_F(ExportTest, CollectsWhatOnlyHintsTermsAndMetricsReach) {
  const auto detached = [&](const std::string& name) { return Constant(graph, {.num_neurons = {4}, .name = name}); };
  const Layer metric = detached("metric"), hint = detached("hint"), term = detached("term");
  detached("left_out");
  Reshape(x, {.name = "y", .hint_layer = hint});
  const Weights listed(graph, {.name = "listed"}), decayed(graph, {.name = "decayed"});
  Model model = {.layers = {x}, .objective = {term}, .metrics = {metric}};
  EXPECT_EQ(Names(ModelOf(Export(model)).layer()), "x metric hint term y");
  model.weights = {listed};
  model.regularization = {L2Term(1, {decayed})};
  EXPECT_EQ(Names(ModelOf(Export(model)).weights()), "listed decayed");
}

TEST_F(ExportTest, ATermWithAScaleOfZeroIsLeftOut) {
  const std::string text = Flat(Export({.objective = {{x, 0}}, .regularization = {L2Term(0)}}));
  EXPECT_THAT(text, HasSubstr("objective_function { }"));
  EXPECT_THAT(text, HasSubstr("name: \"x\""));
}

TEST_F(ExportTest, ModelsAndExperimentsShareNoState) {
  Model first = {.layers = {x}};
  first.callbacks.emplace_back(PrintCallback{});
  const Experiment experiment = Export(first);
  const std::string text = experiment.ToText();
  EXPECT_EQ(Export(first).ToText(), text);
  EXPECT_THAT(Export({.layers = {x}}).ToText(), Not(HasSubstr("print")));
  Relu(x).set_name("later");
  x.set_name("renamed");
  EXPECT_EQ(experiment.ToText(), text);
}

TEST_F(ExportTest, RerunsAreByteIdentical) {
  const Experiment first = BuildClassifier();
  GruCell(graph, {.size = 2})(Relu(x), Constant(graph, {.num_neurons = {2}}));
  const Experiment second = BuildClassifier();
  EXPECT_EQ(first.ToText(), second.ToText());
  EXPECT_EQ(first.ToBinary(), second.ToBinary());
}

TEST_F(ExportTest, SurvivesTextAndBinaryRoundTrips) {
  const Experiment experiment = BuildClassifier();
  EXPECT_EQ(Experiment::FromText(experiment.ToText()).ToBinary(), experiment.ToBinary());
  EXPECT_EQ(Experiment::FromBinary(experiment.ToBinary()).ToText(), experiment.ToText());
}

TEST_F(ExportTest, EveryPartRemembersItsLine) {
  const int first_line = __LINE__;
  const Weights w(graph);
  const Layer y = FullyConnected(x, {.num_neurons = 1, .weights = {w}});
  const LayerTerm term = y;
  const L2Term l2(1);
  const Metric metric = y;
  const Callback callback = PrintCallback{};
  const Optimizer optimizer = Sgd{};
  const Transform transform = ScaleTransform{};
  const Reader reader({.transforms = {transform}});
  const Model model = {.objective = {term}, .regularization = {l2}, .metrics = {metric}, .callbacks = {callback}};
  const Experiment experiment = Export(model, {}, optimizer, {reader});

  const auto& root = DocumentOf(experiment).root;
  const auto& sources = DocumentOf(experiment).sources;
  const auto& objective = root.model().objective_function();
  const std::vector<const proto::Message*> parts = {&root.model().weights(0),
                                                    &root.model().layer(1).fully_connected(),
                                                    &objective.layer_term(0),
                                                    &objective.l2_weight_regularization(0),
                                                    &root.model().metric(0).layer_metric(),
                                                    &root.model().callback(0).print(),
                                                    &root.optimizer().sgd(),
                                                    &root.data_reader().reader(0).transforms(0).scale(),
                                                    &root.data_reader().reader(0)};
  int line = first_line;
  for (const proto::Message* part : parts) EXPECT_EQ(sources.Of(*part).line, ++line) << part->GetTypeName();
  EXPECT_EQ(sources.Of(root.trainer()).line, line + 2);
}

TEST_F(ExportTest, ShapesThatChangedAreCheckedAtExport) {
  const Layer sum = Sum({x}, {.name = "sum"});
  sum.add_parent(Constant(graph, {.num_neurons = {5}}));
  EXPECT_THAT(ErrorOf([&] { Export({.layers = {x}}); }),
              StartsWith(Here(-2) + ": error: Sum \"sum\" needs inputs of one"));
}

TEST_F(ExportTest, SharedWeightsMustHaveOneShape) {
  const Weights w(graph, {.name = "w"});
  const Layer y = FullyConnected(x, {.num_neurons = 3, .weights = {w}});
  FullyConnected(y, {.num_neurons = 3, .weights = {w}});
  EXPECT_THAT(ErrorOf([&] { Export({.layers = {x}}); }), AllOf(StartsWith(Here(-1) + ": error"), HasSubstr("\"w\"")));
}

TEST_F(ExportTest, ShapesOfUndeclaredInputsAreLeftForLater) {
  const Layer y = Reshape(Input(graph, DataField::kResponses), {.dims = {5}});
  EXPECT_EQ(ModelOf(Export({.layers = {y}})).layer_size(), 2);
}

TEST_F(ExportTest, RefusesBadSettings) {
  const Model model = {.layers = {x}};
  ExpectErrorHere([&] { Export({}); }, "the model has no layers");
  ExpectErrorHere([&] { Export(model, {.random_seed = 0}); }, "random_seed is 0");
  ExpectErrorHere([&] { Export(model, {.mini_batch_size = 0}); }, "mini_batch_size must be at least 1");
  ExpectErrorHere([&] { Export({.layers = {x}, .num_epochs = -1}); }, "num_epochs must be at least 0");
  ExpectErrorHere([&] { Export({.layers = {x}, .weights = {Weights(Graph())}}); }, "from another graph");
  ExpectErrorHere([&] { Export({.layers = {x, Input(graph, DataField::kSamples, {.dims = {5}})}}); }, "[4]");
}

TEST_F(ExportTest, HandlesAHundredThousandLayers) {
  const LstmCell cell(graph, {.size = 2});
  LstmState state = cell.ZeroState();
  for (int step = 0; step < 6250; ++step) state = cell(x, state);
  EXPECT_EQ(ModelOf(Export({.objective = {state.output}})).layer_size(), 3 + 6250 * 16);
}

}  // namespace
}  // namespace weft::testing
