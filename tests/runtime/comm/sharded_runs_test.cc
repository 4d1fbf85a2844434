// Whole runs with sharded weights, against the same runs without.

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "base/files.h"
#include "tests/compiler/models.h"
#include "tests/runtime/comm/teams.h"
#include "tests/support/training.h"

namespace weft::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

constexpr LayerAttributes kModelParallel = {.data_layout = DataLayout::kModelParallel};

Experiment Unsharded(const Experiment& experiment) {
  return Experiment::FromText(absl::StrReplaceAll(
      experiment.ToText(), {{"model_parallel", "data_parallel"}, {"sharded: true", ""}, {"integer_labels: true", ""}}));
}

// The last mini-batch has one sample.
Experiment Classifying(const Layer& logits, Model model, const Optimizer& optimizer, bool integer_labels) {
  const Layer scores = Softmax(logits), labels = Input(logits.graph(), DataField::kLabels);
  model.objective.emplace_back(CrossEntropy(scores, labels));
  model.metrics = {{CategoricalAccuracy(scores, labels), "best"},
                   {TopKCategoricalAccuracy(scores, labels, {.k = 2}), "two"}};
  const SyntheticData data = {.num_samples = 15, .dims = {5, kFeatures}, .num_labels = logits.dims()->front()};
  return Export(model, {.mini_batch_size = 7}, optimizer,
                {SyntheticReader(Mode::kTraining, data, {.integer_labels = integer_labels}),
                 SyntheticReader(Mode::kTest, data, {.integer_labels = integer_labels})});
}

// Blocks meet other blocks, random masks, replicated weights, batch statistics, and layers that need whole rows.
Experiment ChainOfShardedLayers() {
  const Graph graph;
  const Layer x = Input(graph, DataField::kSamples, {.dims = {5, kFeatures}});
  Layer y = Dropout(Tanh(FullyConnected(x, {.num_neurons = 6, .has_bias = true, .attributes = kModelParallel})),
                    {.keep_prob = 0.75});
  y = FullyConnected(y, {.num_neurons = 6, .transpose = true, .attributes = kModelParallel}) + y;
  y = LayerNorm(BatchNormalization(y, {.epsilon = 0.1, .statistics_group_size = -1}), {.scale = true, .bias = true});
  const Layer aside =
      FullyConnected(BatchNormalization(y, {.epsilon = 0.1}), {.num_neurons = 1, .attributes = kModelParallel});
  y = FullyConnected(
      Concatenation({Sort(y), Reshape(MaxPool(Reshape(y, {.dims = {2, 3}}), {.window = {3}}), {.dims = {2}})}),
      {.num_neurons = 4});
  return Classifying(FullyConnected(y, {.num_neurons = 3, .has_bias = true, .attributes = kModelParallel}),
                     {.objective = {L2Norm2(aside)},
                      .regularization = {L2Term(0.01)},
                      .callbacks = {ClipGradientNormCallback{.global_norm = true, .value = 0.5}}},
                     Sgd{.learn_rate = 0.1, .momentum = 0.9}, /*integer_labels=*/false);
}

Experiment ShardedRecurrence() {
  const Graph graph;
  const LstmCell cell(graph, {.size = 3, .attributes = kModelParallel});
  const FullyConnectedModule head(graph, {.size = 5, .attributes = kModelParallel});
  LstmState state = cell.ZeroState();
  std::vector<Layer> votes;
  for (const Layer& x : Steps(graph, 5)) votes.push_back(head((state = cell(x, state)).output));
  return Classifying(Sum(votes), {}, Adagrad{.learn_rate = 0.1, .eps = 0.1}, /*integer_labels=*/true);
}

Experiment ShardedWeightsOfEveryKind() {
  const Graph graph;
  const auto sharded = [&](const Initializer& initializer, const Optimizer& optimizer = {}) {
    return Weights(graph, {.initializer = initializer, .optimizer = optimizer, .sharded = true});
  };
  const Layer x = Input(graph, DataField::kSamples, {.dims = {5, kFeatures}});
  Layer y =
      Convolution(x, {.out_channels = 3, .kernel_size = {2}, .weights = {sharded(HeNormalInitializer{}), sharded({})}});
  y = BatchNormalization(y, {.epsilon = 0.1,
                             .statistics_group_size = -1,
                             .weights = {sharded(ConstantInitializer{1}), sharded({}), sharded({}, NoOptimizer{}),
                                         sharded(ConstantInitializer{1}, NoOptimizer{})}});
  const Layer word = Abs(Reduction(x));
  const Layer plain = Embedding(
      word, {.num_embeddings = 7, .embedding_dim = 2, .padding_idx = 3, .weights = {sharded(NormalInitializer{})}});
  const Layer sparse = DistEmbedding(word, {.num_embeddings = 5,
                                            .embedding_dim = 2,
                                            .sparse_sgd = true,
                                            .learning_rate = 0.1,
                                            .weights = {sharded(NormalInitializer{})}});
  const Weights matrix =
      sharded(GlorotUniformInitializer{},
              HypergradientAdam{.init_learning_rate = 0.01, .hyper_learning_rate = 1e-3, .eps = 0.01});
  return Classifying(FullyConnected(Concatenation({y, plain, sparse}), {.num_neurons = 3, .weights = {matrix}}),
                     {.regularization = {L2Term(0.01)}}, Adam{.learn_rate = 0.01, .eps = 0.01},
                     /*integer_labels=*/true);
}

// In such a model, a model-parallel layer only stores its weights in blocks.
Experiment ShardsBesideCollectives() {
  const Graph graph;
  const Layer x = Input(graph, DataField::kSamples, {.dims = {5, kFeatures}});
  const Layer y = FullyConnected(AllGather(x), {.num_neurons = 3, .has_bias = true, .attributes = kModelParallel});
  const Weights offset(graph, {.initializer = NormalInitializer{}, .sharded = true});
  return Classifying(ReduceScatter(Tanh(y)) + AllReduce(WeightsLayer(graph, {.dims = {3}, .weights = {offset}})), {},
                     Sgd{.learn_rate = 0.1}, /*integer_labels=*/true);
}

class ShardedRuns : public TeamTest {};

TEST_P(ShardedRuns, ChangeNoResult) {
  for (const auto model :
       {ChainOfShardedLayers, ShardedRecurrence, ShardedWeightsOfEveryKind, ShardsBesideCollectives}) {
    const Experiment experiment = model();
    InTeamsOfEverySize([&](const Team& team) {
      RunOptions oracle = team.options;
      oracle.device = Device::kReference;
      ExpectSameRun(Train(experiment, team.options, kQuiet), Train(Unsharded(experiment), oracle, kQuiet), 2e-5);
    });
  }
}

// `RestartableText` with one layer model-parallel, and the other's weights sharded.
std::string ShardedText(const std::string& checkpoint, const std::string& callbacks = "") {
  return absl::StrReplaceAll(RestartableText(checkpoint, callbacks),
                             {{"\"v\" fully_connected", "'v' data_layout: 'model_parallel' fully_connected"},
                              {"weights { name: \"w\"", "weights { name: 'w' sharded: true"},
                              {"num_labels: 3", "num_labels: 3 integer_labels: true"},
                              {"num_epochs: 4", "num_epochs: 2"}});
}

std::string Into(const std::string& directory) {
  return absl::StrCat("checkpoint_dir: '", directory, "' checkpoint_epochs: 100");
}

// Only a team's first rank touches the files.
TEST_P(ShardedRuns, ResumeBitForBit) {
  InTeamsOfEverySize([](const Team& team) {
    const ScratchFolder folder;
    const auto expect_to_resume = [&](const std::string& name, const std::string& last_layer) {
      const auto model = [&](const std::string& directory) {
        return Experiment::FromText(absl::StrReplaceAll(
            ShardedText(Into(folder / (name + directory))),
            {{R"(layer { name: "logits" parents: "kept")", last_layer + " layer { name: 'logits' parents: 'last'"}}));
      };
      EXPECT_EQ(Train(model("stopped"), team.options, kQuiet, After(12)).ending, Ending::kRequest);
      std::ostringstream log;
      ExpectSameRun(Train(model("stopped"), team.options, {&log, &log}), Train(model("whole"), team.options, kQuiet),
                    0);
      if (team.rank == 0) {
        EXPECT_THAT(log.str(), HasSubstr("continuing from the checkpoint"));
      }
    };
    expect_to_resume("shards", "layer { name: 'last' parents: 'kept' identity {} }");
    expect_to_resume("collectives",
                     "layer { name: 'all' parents: 'kept' all_gather {} } "
                     "layer { name: 'heard' parents: 'all' neighbor_average { topology: 'star' } } "
                     "layer { name: 'last' parents: 'heard' reduce_scatter {} }");
  });
}

TEST_P(ShardedRuns, ResumeOnAnotherNumberOfRanks) {
  const ScratchFolder folder;
  const Experiment experiment = Experiment::FromText(ShardedText(Into(folder / "stopped")));
  const TrainingResult whole = Train(Unsharded(Experiment::FromText(ShardedText(Into(folder / "whole")))),
                                     {.device = Device::kReference}, kQuiet);
  InTeamsOf(4, [&](const Team& team) { Train(experiment, team.options, kQuiet, After(3)); });
  InTeamsOf(3, [&](const Team& team) {
    if (team.size == 1) return;
    EXPECT_EQ(Train(experiment, team.options, kQuiet, After(3)).ending, Ending::kRequest);
  });
  InTeamsOf(2, [&](const Team& team) {
    // Too few steps for the whole run, so it must have gone on from the checkpoint.
    if (WorldRank() < 2) ExpectSameRun(Train(experiment, team.options, kQuiet, After(18)), whole, 2e-5);
  });
}

std::vector<double> NumbersIn(const fs::path& file) {
  std::istringstream text(absl::StrReplaceAll(ReadFile(file), {{",", " "}}));
  return {std::istream_iterator<double>(text), {}};
}

TEST_P(ShardedRuns, CallbacksSeeWeightsAndOutputsWhole) {
  const std::string callbacks = R"(
    layer { name: "copy" parents: "kept" weights: "u" fully_connected { num_neurons: 3 } }
    layer { name: "sized" weights: "size" weights_layer { dims: 5 } }
    weights { name: "u" sharded: true } weights { name: "size" sharded: true }
    callback { set_weights_value { weights: "v" value: 0.1 step: 1 } }
    callback { perturb_weights { output_name: "v" batch_interval: 2 perturb_probability: 0.5 scale: 0.1 lower: -9 upper: 9 } }
    callback { replace_weights { source_layers: "logits" destination_layers: "copy" } }
    callback { compute_model_size { output_name: "size" } }
    callback { check_nan {} }
    callback { check_gradients { execution_modes: "test" step_size: 0.01 verbose: true } }
    callback { dump_weights { directory: "weights" } }
    callback { dump_gradients { basename: "gradients-" interval: 5 } }
    callback { dump_outputs { layers: "scores labels" directory: "outputs" execution_modes: "test" } }
    callback { save_model { dir: "saved" } })";
  const Experiment experiment =
      Experiment::FromText(absl::StrReplaceAll(ShardedText("", callbacks), {{"num_epochs: 2", "num_epochs: 1"},
                                                                            {"callback { checkpoint {  } }", ""},
                                                                            {"num_neurons: 8", "num_neurons: 2"}}));
  InTeamsOf(4, [&](const Team& team) {
    const WorkingFolder plain;
    RunOptions oracle = team.options;
    oracle.device = Device::kReference;
    std::ostringstream plain_log, log;
    const TrainingResult want = Train(Unsharded(experiment), oracle, {&plain_log, nullptr});
    const WorkingFolder sharded;
    ExpectSameRun(Train(experiment, team.options, {&log, nullptr}), want, 2e-5);
    if (team.rank != 0) return;
    int files = 0;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(plain / "")) {
      const fs::path& file = entry.path();
      if (file.extension() != ".txt" && file.extension() != ".csv") continue;
      EXPECT_THAT(NumbersIn(fs::relative(file, plain / "")), ArrayNear(NumbersIn(file), 2e-5)) << file;
      ++files;
    }
    EXPECT_GE(files, 20);
    EXPECT_THAT(log.str(), HasSubstr("v: entry 5 has the gradient"));
  });
}

INSTANTIATE_TEST_SUITE_P(Fabrics, ShardedRuns, ::testing::ValuesIn(kAllFabrics), ::testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::testing
