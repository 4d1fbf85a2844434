#include <absl/strings/str_cat.h>
#include <mpi.h>

#include "tests/runtime/comm/teams.h"
#include "tests/support/training.h"
#include "weft/weft.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Numbers = std::vector<double>;

// One working directory for all ranks.
class SharedFolder {
 public:
  SharedFolder() {
    std::string path = own_ / "";
    path.resize(4096);
    MPI_Bcast(path.data(), static_cast<int>(path.size()), MPI_CHAR, 0, MPI_COMM_WORLD);
    std::filesystem::current_path(path.data());
  }
  SharedFolder(const SharedFolder&) = delete;
  SharedFolder& operator=(const SharedFolder&) = delete;
  ~SharedFolder() { MPI_Barrier(MPI_COMM_WORLD); }

 private:
  WorkingFolder own_;
};

const std::vector<Score> kLoss = {{"loss"}};
const SyntheticData kData = {.num_samples = 8, .dims = {1}};
const std::vector<Reader> kReaders = {SyntheticReader(Mode::kTraining, kData),
                                      SyntheticReader(Mode::kTournament, kData), SyntheticReader(Mode::kTest, kData)};

const Sgd kStill = {.learn_rate = 0};

// The objective is v^2 + w^2, from `start`, so a step of plain SGD multiplies both by 1 - 2 * rate. An epoch is one
// step.
Experiment Bowls(const Optimizer& optimizer, std::optional<Ltfb> ltfb, std::vector<Callback> callbacks = {},
                 double start = 1, int64_t epochs = 1) {
  const Graph graph;
  const auto scalar = [&](const char* name) {
    const Weights weights(graph, {.initializer = ConstantInitializer{.value = start}, .name = name});
    return WeightsLayer(graph, {.dims = {1}, .weights = {weights}});
  };
  const Layer v = scalar("v"), loss = L2Norm2(v) + L2Norm2(scalar("w"));
  return Export({.objective = {loss},
                 .metrics = {{loss, "loss"}, {-1 * loss, "gain"}, {Sqrt(v), "root"}},
                 .callbacks = std::move(callbacks),
                 .num_epochs = epochs},
                {.mini_batch_size = 8, .ltfb = std::move(ltfb)}, optimizer, kReaders);
}

class Tournaments : public TeamTest {
 protected:
  static LoggedResult Run(const Experiment& experiment, int size, const Stopping& stopping = {}, int ranks = 4) {
    LoggedResult logged;
    InTeamsOf(ranks, [&](Team team) {
      std::ostringstream log, warnings;
      team.options.procs_per_trainer = size;
      team.options.global_statistics = true;
      TrainingResult result = Train(experiment, team.options, {&log, &warnings}, stopping);
      logged = {std::move(result), log.str(), warnings.str()};
    });
    return logged;
  }

  static Numbers Ends(const Experiment& experiment, int size, int ranks = 4) {
    const LoggedResult result = Run(experiment, size, {}, ranks);
    return {result.weights.at("v").values[0], result.weights.at("w").values[0]};
  }

  // Rank by rank, or for trainers of two.
  static double Own(const Numbers& all) { return all[WorldRank() * all.size() / 4]; }

 private:
  SharedFolder folder_;
};

// Trainer 0 doubles its weights with each step, and trainer 1 halves them.
const Numbers kRates = {1.5, 0.25};

TEST_P(Tournaments, TheGoodRateWinsUnderEveryExchange) {
  const Sgd sgd = {.learn_rate = Own(kRates)};
  for (const Exchange exchange :
       {Exchange::kCheckpointBinary, Exchange::kCheckpointFile, Exchange::kSendRecvWithHyperparameters}) {
    const RandomPairwiseExchange pairs = {.scores = kLoss, .exchange = exchange, .checkpoint_dir = "ltfb"};
    EXPECT_THAT(Ends(Bowls(sgd, Ltfb{pairs, 2}), 2), ElementsAre(0.125, 0.125));
  }
  EXPECT_THAT(Listing("ltfb"), ElementsAre("model0_trainer0_step1", "model0_trainer1_step1"));
  // Without its hyperparameters, the loser spoils the winner's weights again in the last round.
  const double end = Own({-0.5, 0.125});
  EXPECT_THAT(Ends(Bowls(sgd, Ltfb{RandomPairwiseExchange{kLoss, Exchange::kSendRecvWeights}, 2}), 2),
              ElementsAre(end, end));
}

TEST_P(Tournaments, TheCallbackPlaysBetweenSteps) {
  for (const std::string exchange : {"sendrecv_weights", "checkpoint_binary", "checkpoint_file"}) {
    const LtfbCallback ltfb = {
        .batch_interval = 2, .metric = "gain", .communication_algorithm = exchange, .exchange_hyperparameters = true};
    const LoggedResult result = Run(Bowls(Sgd{.learn_rate = Own(kRates)}, {}, {ltfb}, 1, 3), 2);
    EXPECT_THAT(result.weights.at("w").values, ElementsAre(0.125));
    if (WorldRank() != 0) continue;
    EXPECT_THAT(result.log, HasSubstr("LTFB (model \"model0\", step 2): trainer 0 selected model from trainer 1 "
                                      "(trainer 0 score = -32, trainer 1 score = -0.125)"));
  }
}

TEST_P(Tournaments, AnExchangeThroughFilesRemovesOnlyItsOwn) {
  const std::string other = "model0_trainer0_steps_trainer0_step2";  // Of a model named "model0_trainer0_steps".
  if (WorldRank() == 0) std::filesystem::create_directory(other);
  const LtfbCallback ltfb = {.batch_interval = 2, .metric = "gain", .communication_algorithm = "checkpoint_file"};
  Run(Bowls(Sgd{.learn_rate = Own(kRates)}, {}, {ltfb}, 1, 5), 2);
  EXPECT_THAT(Listing("."), ElementsAre("model0_trainer0_step4", other, "model0_trainer1_step4"));
}

TEST_P(Tournaments, NamedWeightsMoveAloneWithTheirOptimizer) {
  for (const Exchange exchange : {Exchange::kCheckpointBinary, Exchange::kSendRecvWithHyperparameters}) {
    const RandomPairwiseExchange pairs = {.scores = kLoss, .exchange = exchange, .weights = {"w"}};
    EXPECT_THAT(Ends(Bowls(Sgd{.learn_rate = Own(kRates)}, Ltfb{pairs, 1}), 2), ElementsAre(Own({4, 0.25}), 0.25));
  }
}

TEST_P(Tournaments, OptimizersMoveWithTheirState) {
  // The winner's velocity is 2 and then 0.5 * 2 + 1, so its weights go from 1 to 0.5 to 0.
  const Sgd winner = {.learn_rate = 0.25, .momentum = 0.5};
  const Optimizer other = WorldRank() < 2 ? Optimizer(Adam{.learn_rate = 5}) : winner;
  for (const Exchange exchange : {Exchange::kCheckpointBinary, Exchange::kSendRecvWithHyperparameters})
    EXPECT_THAT(Ends(Bowls(other, Ltfb{RandomPairwiseExchange{kLoss, exchange}, 1}), 2), ElementsAre(0, 0));
  const Ltfb plain = {RandomPairwiseExchange{kLoss, Exchange::kSendRecvWeights}, 1};
  EXPECT_THAT(Ends(Bowls(winner, plain, {}, Own({8, 1})), 2), ElementsAre(0, 0));
}

TEST_P(Tournaments, TiesAndNaNs) {
  const Ltfb pairs = {RandomPairwiseExchange{kLoss}, 1};
  const LtfbCallback callback = {.batch_interval = 1, .metric = "loss", .low_score_wins = true};
  EXPECT_EQ(Ends(Bowls(kStill, pairs, {}, Own({1, -1})), 2)[0], Own({1, -1}));
  EXPECT_EQ(Ends(Bowls(kStill, {}, {callback}, Own({1, -1}), 2), 2)[0], Own({-1, 1}));
  EXPECT_EQ(Ends(Bowls(kStill, Ltfb{RandomPairwiseExchange{{{"loss"}, {"gain"}}}, 1}, {}, Own({1, 2})), 2)[0],
            Own({1, 2}));
  // The root of -1 is NaN.
  const Ltfb by_root = {RandomPairwiseExchange{{{"root"}}}, 1};
  EXPECT_EQ(Ends(Bowls(kStill, by_root, {}, Own({-1, 5})), 2)[0], 5);
  const LtfbCallback lowest_root = {.batch_interval = 1, .metric = "root", .low_score_wins = true};
  EXPECT_EQ(Ends(Bowls(kStill, {}, {lowest_root}, Own({-1, 3}), 2), 2)[0], 3);
}

TEST_P(Tournaments, TruncationCopiesPlaceIModK) {
  const Experiment experiment = Bowls(kStill, Ltfb{TruncationSelection{{"loss"}, 2}, 1}, {}, Own({0.4, 0.1, 0.3, 0.2}));
  EXPECT_NEAR(Ends(experiment, 1)[0], Own({0.2, 0.1, 0.1, 0.2}), 1e-7);
}

TEST_P(Tournaments, EvolutionReplacesEachTrainerInTurn) {
  const Experiment experiment =
      Bowls(kStill, Ltfb{RegularizedEvolution{{"loss"}, 4}, 2}, {}, Own({0.4, 0.3, 0.2, 0.1}));
  EXPECT_NEAR(Ends(experiment, 1)[0], Own({0.1, 0.1, 0.2, 0.1}), 1e-7);
}

TEST_P(Tournaments, OddOnesOutAndTrainersThatEndEarlyLeaveNoneWaiting) {
  const double end = Ends(Bowls(kStill, Ltfb{RandomPairwiseExchange{kLoss}, 8}, {}, Own({3, 1, 2, 7})), 1, 3)[0];
  EXPECT_EQ(end, Own({1, 1, 1, 7}));
  const LtfbCallback callback = {.batch_interval = 1, .metric = "gain"};
  const auto epochs = static_cast<int64_t>(Own({1, 9, 9, 1}));
  EXPECT_EQ(Ends(Bowls(kStill, {}, {callback, PrintCallback{}}, Own({1, 2, 3, 4}), epochs), 1)[0], Own({1, 2, 2, 4}));
}

TEST_P(Tournaments, TrainersLogAndSaveApart) {
  const SaveTopkModelsCallback top = {.dir = "top", .k = 2, .metric = "loss", .ascending_ordering = true};
  const LoggedResult result = Run(Bowls(kStill, {}, {PrintCallback{}, top}, Own({4, 1, 3, 2})), 1);
  EXPECT_THAT(result.log,
              HasSubstr(absl::StrCat("model0 (instance ", WorldRank(), ") test loss : ", Own({32, 2, 18, 8}), "\n")));
  EXPECT_EQ(std::filesystem::exists(absl::StrCat("top/trainer", WorldRank(), "/model0")), WorldRank() % 2 == 1);
  if (WorldRank() != 0) return;
  EXPECT_THAT(result.log, AllOf(HasSubstr("Trainers              : 4\n"),
                                HasSubstr("model0 global average test objective function : 15\n"),
                                HasSubstr("model0 (global max) training epoch 0 loss : 32\n"),
                                HasSubstr("(global stdev) test loss : 13.1149\n")));
}

// Has layers for both kinds of mutation, and rounds that end inside an epoch.
Experiment Evolving(std::optional<Ltfb> ltfb, std::vector<Callback> callbacks, bool starts_alike = false) {
  const Graph graph;
  const Layer x = Input(graph, DataField::kSamples, {.dims = {1, 3, 3}});
  const Layer hidden = Relu(Convolution(x, {.out_channels = 2, .kernel_size = {3, 3}, .padding = {1, 1}}));
  const Layer loss = MeanSquaredError(
      FullyConnected(Dropout(hidden, {.keep_prob = 0.9}), {.num_neurons = 9, .has_bias = false, .name = "out"}),
      Reshape(x, {.dims = {9}}));
  callbacks.insert(callbacks.end(), {PerturbLearningRateCallback{.learning_rate_factor = 1},
                                     PolyLearningRateCallback{.power = 1, .max_iter = 20}, TimerCallback{}});
  const SyntheticData data = {.num_samples = 24, .dims = {1, 3, 3}};
  return Export({.objective = {loss}, .metrics = {{loss, "loss"}}, .callbacks = std::move(callbacks), .num_epochs = 2},
                {.mini_batch_size = 4, .ltfb = std::move(ltfb), .random_init_trainers_identically = starts_alike},
                Adam{.learn_rate = 0.02},
                {SyntheticReader(Mode::kTraining, data,
                                 {.shuffle = true, .validation_fraction = 0.17, .tournament_fraction = 0.17})});
}

TEST_P(Tournaments, SeedsDifferUnlessTheyAreToBeAlike) {
  for (const bool alike : {false, true}) {
    double first = Run(Evolving({}, {}, alike), 1).training[0].objective;
    const double own = first;
    MPI_Bcast(&first, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    EXPECT_EQ(own == first, alike || WorldRank() == 0);
  }
}

TEST_P(Tournaments, ResumeBitForBitThroughMutations) {
  const std::vector<std::pair<std::optional<Ltfb>, std::vector<Callback>>> methods = {
      {Ltfb{RandomPairwiseExchange{.scores = kLoss, .mutation = Mutation::kReplaceActivation}, 3, 3}, {}},
      {Ltfb{RegularizedEvolution{{"loss"}, 2, Mutation::kReplaceConvolution}, 3, 3}, {}},
      {Ltfb{TruncationSelection{{"loss"}}, 3, 3}, {}},
      {std::nullopt, {LtfbCallback{.batch_interval = 3, .metric = "loss", .low_score_wins = true}}}};
  for (const auto& [ltfb, callbacks] : methods) {
    const Experiment experiment = Evolving(ltfb, callbacks);
    const LoggedResult unbroken = Run(experiment, 2);
    int stops = 0;
    LoggedResult pieces;
    while ((pieces = Run(experiment, 2, After(WorldRank() == 3 ? 4 : -1))).ending != Ending::kFinished)
      ASSERT_LT(++stops, 20);
    EXPECT_GE(stops, 2);
    ExpectSameRun(pieces, unbroken, 0);
    if (ltfb && std::holds_alternative<RegularizedEvolution>(ltfb->strategy)) {
      EXPECT_EQ(unbroken.weights.size(), 5) << "the convolution has gained a second, each with a bias";
    }
  }
}

TEST_P(Tournaments, ARestartGoesBackToWhatAllTrainersHave) {
  const Experiment experiment = Evolving(Ltfb{RandomPairwiseExchange{kLoss}, 3, 3},
                                         {CheckpointCallback{.checkpoint_dir = "saved", .checkpoint_steps = 4}});
  const LoggedResult unbroken = Run(experiment, 2);
  // As if the job was killed before this one was whole.
  if (WorldRank() == 2) {
    for (const std::string& name : Listing("saved/trainer1")) {
      if (name.ends_with(".step.12")) std::filesystem::remove_all("saved/trainer1/" + name);
    }
  }
  const LoggedResult again = Run(experiment, 2);
  if (WorldRank() % 2 == 0) {
    EXPECT_THAT(again.warnings, ::testing::ContainsRegex("continuing from [^\n]*step.8"));
  }
  ExpectSameRun(again, unbroken, 0);
  EXPECT_THAT(ErrorOf([&] { Run(experiment, 1); }), HasSubstr("is of a job with 2 trainers, but this one has 4"));
}

TEST_P(Tournaments, ImpossibleSettingsAreErrorsOnAllRanks) {
  const auto error = [](const Experiment& experiment, int size = 2) { return ErrorOf([&] { Run(experiment, size); }); };
  const Ltfb pairs = {RandomPairwiseExchange{kLoss}, 1};
  EXPECT_THAT(error(Bowls(kStill, pairs), 3), HasSubstr("procs_per_trainer is 3, which does not divide 4 ranks"));
  EXPECT_THAT(error(Bowls(kStill, Ltfb{RegularizedEvolution{{"loss"}, 3}})),
              HasSubstr("sample_size is 3, but the job has 2 trainers"));
  EXPECT_THAT(error(Bowls(kStill, Ltfb{TruncationSelection{{"los"}}})),
              AllOf(HasSubstr("tournaments_test.cc:"), HasSubstr("did you mean \"loss\"?")));
  EXPECT_THAT(error(Bowls(kStill, WorldRank() < 2 ? std::optional(pairs) : std::nullopt)),
              HasSubstr("trainers 0 and 1 differ in LTFB's settings"));
  EXPECT_THAT(error(Bowl("sgd {}", "callback { ltfb { metric: 'loss' } }")),
              HasSubstr("bowl:1: error: LTFB has no data to score the models on"));
  EXPECT_THAT(error(Bowl("sgd {}", WorldRank() < 2 ? "" : "layer { name: 'x' parents: 'absent' relu {} }")),
              HasSubstr("this happened on rank 2"));
}

INSTANTIATE_TEST_SUITE_P(Fabrics, Tournaments, ::testing::ValuesIn(kAllFabrics), ::testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::testing
