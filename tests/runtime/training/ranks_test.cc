#include <mpi.h>

#include "base/files.h"
#include "tests/compiler/models.h"
#include "tests/runtime/comm/teams.h"
#include "tests/support/experiments.h"
#include "tests/support/training.h"

namespace weft::testing {
namespace {

// Runs on four ranks.

using ::testing::HasSubstr;

constexpr int64_t kSteps = 5;

// Has all that could make a result depend on the ranks: random masks, batch statistics inside and outside a scan,
// a convolution whose gradient a scan accumulates, clipping, a penalty, and a last batch of one sample.
Experiment EverythingShared() {
  const Graph graph;
  const ConvolutionModule mix(graph, {.out_channels = 2, .kernel_size = {3}, .padding = {1}});
  const BatchNormalizationOptions global = {.epsilon = 0.1, .statistics_group_size = -1};
  Layer state = Constant(graph, {.num_neurons = {2, 2}});
  for (const Layer& x : RunLstm(Steps(graph, kSteps), 4)) {
    state = Tanh(BatchNormalization(mix(state) + Reshape(Dropout(x, {.keep_prob = 0.75}), {.dims = {2, 2}}), global));
  }
  const Layer scores = Softmax(FullyConnected(BatchNormalization(state, global), {.num_neurons = 3, .has_bias = true}));
  const Layer labels = Input(graph, DataField::kLabels);
  const SyntheticData data = {.num_samples = 15, .dims = {kSteps, kFeatures}, .num_labels = 3};
  return Export({.objective = {CrossEntropy(scores, labels)},
                 .regularization = {L2Term(0.01)},
                 .metrics = {{CategoricalAccuracy(scores, labels), "accuracy"}},
                 .callbacks = {ClipGradientNormCallback{.global_norm = true, .value = 0.5}},
                 .num_epochs = 2},
                {.mini_batch_size = 7}, Sgd{.learn_rate = 0.1, .momentum = 0.9},
                {SyntheticReader(Mode::kTraining, data, {.shuffle = true}), SyntheticReader(Mode::kTest, data)});
}

void ExpectSameRun(const TrainingResult& got, const TrainingResult& want) { testing::ExpectSameRun(got, want, 2e-5); }

class Ranks : public DeviceTest {};

TEST_P(Ranks, TrainTwiceOnACommunicatorThatTheProgramSplit) {
  const Experiment experiment = EverythingShared();
  const TrainingResult alone = Train(experiment, {.device = Device::kReference}, kQuiet);
  MPI_Comm part = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, WorldRank() < 3 ? 0 : 1, WorldRank(), &part);
  for (int run = 0; run < 2; ++run)
    ExpectSameRun(Train(experiment, {.device = GetParam(), .comm = MpiComm(part), .threads = 1}, kQuiet), alone);
  EXPECT_EQ(MPI_Barrier(part), MPI_SUCCESS);
  MPI_Comm_free(&part);
}

TEST_P(Ranks, DifferentiateTwiceThroughStatisticsOfGroupsAndCollectives) {
  const Graph graph;
  const Layer x = Input(graph, DataField::kSamples, {.dims = {2, 3}});
  Layer y = ChannelwiseFullyConnected(x, {.output_channel_dims = {3}});
  y = Tanh(BatchNormalization(y, {.statistics_group_size = 2}));
  y = Tanh(y + 0.1 * BatchwiseReduceSum(y) + AllReduce(Sin(y)));
  const Layer penalties = L2Norm2(Gradient(y, x)) + L2Norm2(DirectionalDerivative(y, x, Cos(x)));
  const CheckGradientsCallback check = {.error_on_failure = true, .execution_modes = "train"};
  const Experiment experiment =
      Export({.objective = {penalties}, .callbacks = {check}, .datatype = DataType::kDouble}, {.mini_batch_size = 8},
             Sgd{}, {SyntheticReader(Mode::kTraining, {.num_samples = 8, .dims = {2, 3}})});
  EXPECT_EQ(ErrorOf([&] {
              Train(experiment, {.device = GetParam(), .comm = MpiComm(MPI_COMM_WORLD), .threads = 1}, kQuiet);
            }),
            "no error");
}

TEST_P(Ranks, AllLearnOfANanThatOneMeets) {
  const Graph graph;
  const Layer x = Input(graph, DataField::kSamples, {.dims = {1}});
  const Layer y = FullyConnected(Log(x, {.name = "odd"}), {.num_neurons = 1});
  Session session(Export({.objective = {y}}, {}, Adam{}, {}), {.samples = {{1}}},
                  {.device = GetParam(), .comm = MpiComm(MPI_COMM_WORLD), .threads = 1});
  const WeightsSet before = session.all_weights();
  const std::array<float, 1> sample = {WorldRank() == 2 ? -1.0F : 2.0F};
  session.Step(Mode::kTraining, {.size = 4, .samples = sample});
  EXPECT_THAT(ErrorOf([&] { session.FinishPass(Mode::kTraining); }), HasSubstr("\"odd\" gives a NaN"));
  const std::string matrix = session.weights_names()[0];
  EXPECT_EQ(session.weights(matrix).values, before.tensors.at(matrix).values);
}

TEST_P(Ranks, WithOneValueEachShareTheirBatchStatistics) {
  const Graph graph;
  const Layer x = FullyConnected(Input(graph, DataField::kSamples), {.num_neurons = 3, .has_bias = false});
  const Layer loss = MeanSquaredError(BatchNormalization(x, {.epsilon = 0.1}), Input(graph, DataField::kLabels));
  const Experiment experiment =
      Export({.objective = {loss}, .num_epochs = 2}, {.mini_batch_size = 4}, Sgd{.learn_rate = 0.1},
             {SyntheticReader(Mode::kTraining, {.num_samples = 8, .dims = {2}, .num_labels = 3})});
  ExpectSameRun(Train(experiment, {.device = GetParam(), .comm = MpiComm(MPI_COMM_WORLD), .threads = 1}, kQuiet),
                Train(experiment, {.device = Device::kReference}, kQuiet));
}

// Layers and callbacks that look across the samples of a mini-batch, or draw for them.
Experiment AcrossSamples(const std::string& dumps) {
  const Graph graph;
  const Layer x = Input(graph, DataField::kSamples, {.dims = {kSteps, kFeatures}, .name = "x"});
  const Layer labels = Input(graph, DataField::kLabels, {.name = "labels"});
  const Layer words =
      Embedding(Abs(Reduction(x)) + MiniBatchIndex(graph), {.num_embeddings = 6, .embedding_dim = kFeatures});
  Layer y = Gru(Concatenation({x + Gaussian(graph, {.hint_layer = x}), words}), {.hidden_size = 2});
  y = EntrywiseBatchNormalization(y, {.epsilon = 0.1}) + BatchwiseReduceSum(y) / 7;
  y = BatchNormalization(Sort(y), {.epsilon = 0.1, .stats_aggregation = "node_local"});
  const Layer scores = Softmax(FullyConnected(y, {.num_neurons = 3, .name = "logits"}));
  const SyntheticData data = {.num_samples = 17, .dims = {kSteps, kFeatures}, .num_labels = 3};
  return Export(
      {.objective = {CrossEntropy(scores, labels)},
       .metrics = {{TopKCategoricalAccuracy(scores, labels, {.k = 2}), "accuracy"}},
       .callbacks = {MixupCallback{.layers = "x labels", .alpha = 0.5}, CheckNanCallback{},
                     PerturbLearningRateCallback{.learning_rate_factor = 0.1, .perturb_during_training = true},
                     DumpOutputsCallback{.layers = "x", .execution_modes = "test", .directory = dumps}},
       .num_epochs = 2},
      {.mini_batch_size = 7}, Sgd{.learn_rate = 0.1},
      {SyntheticReader(Mode::kTraining, data), SyntheticReader(Mode::kTest, data)});
}

TEST_P(Ranks, WorkAcrossSamplesDoesNotDependOnThem) {
  const ScratchFolder folder;
  ExpectSameRun(Train(AcrossSamples(folder / "all"),
                      {.device = GetParam(), .comm = MpiComm(MPI_COMM_WORLD), .threads = 1}, kQuiet),
                Train(AcrossSamples(folder / "alone"), {.device = Device::kReference}, kQuiet));
  EXPECT_EQ(std::filesystem::exists(folder / "all"), WorldRank() == 0);
  for (int step = 0; step < 3 && WorldRank() == 0; ++step) {
    const std::string file = "/trainer0/model0/sgd.testing.epoch.0.step." + std::to_string(step) + "_x_output0.csv";
    EXPECT_EQ(ReadFile(folder / "all" + file), ReadFile(folder / "alone" + file));
  }
}

TEST_P(Ranks, BatchStatisticsStayWithinTheirGroup) {
  // Rank r holds the samples r and r + 4, whose values are their positions squared.
  const auto rank = static_cast<float>(WorldRank());
  const std::vector<float> samples = {rank * rank, (rank + 4) * (rank + 4)};
  // By group size, the mean of the groups' variances: of {0, 16}, {1, 25}, {4, 36} and {9, 49}, or of their unions.
  const std::vector<std::pair<int, double>> mean_variances = {
      {1, (128 + 288 + 512 + 800) / 4.}, {2, (147 + 1393 / 3.) / 2}, {-1, 318}};
  for (const auto& [group_size, variance] : mean_variances) {
    const Graph graph;
    const Layer y = BatchNormalization(Input(graph, DataField::kSamples),
                                       {.decay = 0.5, .statistics_group_size = group_size, .name = "n"});
    Session session(Export({.objective = {L2Norm2(y)}}), {.samples = {{1}}},
                    {.device = GetParam(), .comm = MpiComm(MPI_COMM_WORLD)});
    session.Step(Mode::kTraining, {8, samples});
    // N normalized values have squares that sum to N - 1.
    EXPECT_NEAR(session.FinishPass(Mode::kTraining).objective, 1 - (group_size < 0 ? 1. / 8 : 0.5 / group_size), 1e-5);
    EXPECT_NEAR(session.weights("n_running_mean").values[0], 17.5 / 2, 1e-5);
    EXPECT_NEAR(session.weights("n_running_variance").values[0], (1 + variance) / 2, 1e-4);
  }
}

TEST_P(Ranks, ThoseThatWouldSplitASampleShareItsStatistics) {
  const auto rank = static_cast<float>(WorldRank());
  const std::vector<float> samples = {rank * rank, (rank + 4) * (rank + 4)};
  const Graph graph;
  const Layer y = BatchNormalization(Input(graph, DataField::kSamples),
                                     {.attributes = {.parallel_strategy = ParallelStrategy{.height_groups = 2}}});
  Session session(Export({.objective = {L2Norm2(y)}}), {.samples = {{1}}},
                  {.device = GetParam(), .comm = MpiComm(MPI_COMM_WORLD)});
  session.Step(Mode::kTraining, {8, samples});
  // The squares of a group's four normalized values sum to 3.
  EXPECT_NEAR(session.FinishPass(Mode::kTraining).objective, 0.75, 1e-5);
}

// Only the first rank touches the checkpoints, so each may have a working directory of its own.
TEST_P(Ranks, AllStopWhenOneIsAskedAndContinueBitForBit) {
  const WorkingFolder folder;
  const RunOptions all = {.device = GetParam(), .comm = MpiComm(MPI_COMM_WORLD), .threads = 1, .deterministic = true};
  const Experiment experiment =
      Restartable("checkpoint_dir: 'saved'", "callback { adaptive_learning_rate { amt: 0.5 } }");
  const TrainingResult unbroken = Train(experiment, all, kQuiet);
  for (const int steps : {3, 5, 14})
    EXPECT_EQ(Train(experiment, all, kQuiet, After(WorldRank() == 2 ? steps : -1)).ending, Ending::kRequest);
  testing::ExpectSameRun(Train(experiment, all, kQuiet), unbroken, 0);
}

TEST_P(Ranks, ARestartMayHaveAnotherNumberOfThem) {
  const WorkingFolder folder;
  const Experiment experiment = Restartable("checkpoint_dir: 'saved'");
  const TrainingResult alone = Train(experiment, {.device = Device::kReference}, kQuiet);
  for (const int ranks : {4, 1, 3}) {
    MPI_Comm part = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, WorldRank() < ranks ? 0 : MPI_UNDEFINED, WorldRank(), &part);
    if (part == MPI_COMM_NULL) continue;
    Train(experiment, {.device = GetParam(), .comm = MpiComm(part), .threads = 1}, kQuiet, After(4));
    MPI_Comm_free(&part);
  }
  // 28 + 12 + 3 steps in all, of which 12 have been made.
  const TrainingResult rest =
      Train(experiment, {.device = GetParam(), .comm = MpiComm(MPI_COMM_WORLD), .threads = 1}, kQuiet, After(31));
  EXPECT_EQ(rest.ending, Ending::kFinished);
  ExpectSameRun(rest, alone);
}

INSTANTIATE_TEST_SUITE_P(Devices, Ranks, ::testing::ValuesIn(kAllDevices), ::testing::PrintToStringParamName());

std::string ErrorOnReading(const std::string& file) {
  const Graph graph;
  const Experiment experiment = Export({.objective = {L2Norm2(Input(graph, DataField::kSamples))}}, {}, Sgd{},
                                       {NumpyReader(Mode::kTraining, file, LastColumn::kFeature)});
  return ErrorOf([&] { Train(experiment, {.device = Device::kCpu, .comm = MpiComm(MPI_COMM_WORLD)}, kQuiet); });
}

TEST(RankErrors, OneRanksErrorReachesAll) {
  const ScratchFolder folder;
  EXPECT_THAT(
      ErrorOnReading(WorldRank() == 2 ? folder / "absent.npy" : folder.WriteNpy("x.npy", 2, {1, 2})),
      ::testing::AllOf(HasSubstr("ranks_test.cc:"), HasSubstr("absent.npy"), HasSubstr("this happened on rank 2")));
}

TEST(RankErrors, DataSetsOfDifferentLengthsAreRefused) {
  const ScratchFolder folder;
  const int rows = WorldRank() == 3 ? 5 : 4;
  EXPECT_THAT(ErrorOnReading(folder.WriteNpy("x.npy", rows, std::vector<float>(rows))),
              HasSubstr("rank 0 has 4/0/0/0 samples of dims [1], but rank 3 has 5/0/0/0"));
}

}  // namespace
}  // namespace weft::testing
