#include <absl/strings/str_split.h>

#include "tests/runtime/comm/teams.h"
#include "tests/support/training.h"
#include "weft/weft.h"

namespace weft::testing {
namespace {

// Runs on four ranks.

class SecondOrderRanks : public TeamTest {
 protected:
  static void ExpectSameOnAllTeams(const Experiment& experiment) {
    const TrainingResult alone = Train(experiment, {.device = Device::kReference}, kQuiet);
    InTeamsOfEverySize([&](const Team& team) { ExpectSameRun(Train(experiment, team.options, kQuiet), alone, 1e-4); });
  }
};

// The last mini-batch has one sample.
TEST_P(SecondOrderRanks, LbfgsDoesNotDependOnThem) {
  ExpectSameOnAllTeams(
      With(Restartable(""), {"model.num_epochs=1", "trainer.mini_batch_size=13", "model.weights[0].sharded=true",
                             "model.layer[7].data_layout=model_parallel",
                             "model.objective_function.l2_weight_regularization={ scale_factor: 0.01 }",
                             "trainer.lbfgs={ max_iterations: 6 iterations_per_epoch: 3 }"}));
}

TEST_P(SecondOrderRanks, KfacDoesNotDependOnThem) {
  const std::string kfac =
      "trainer.training_algorithm={ parameters { [type.googleapis.com/lbann_data.KFAC] { compute_interval: 2 "
      "use_pi: true sgd { stopping_criteria { max_epochs: 2 } } } } }";
  ExpectSameOnAllTeams(With(
      Restartable(""), {"trainer.mini_batch_size=19", "model.weights[0].sharded=true",
                        "model.layer[7].data_layout=model_parallel", "optimizer={ sgd { learn_rate: 0.01 } }", kfac}));
}

TEST_P(SecondOrderRanks, KfacStartsAfreshInEachRoundOfLtfb) {
  const Graph graph;
  const Layer y = FullyConnected(Input(graph, DataField::kSamples), {.num_neurons = 2, .name = "fit"});
  const Layer loss = MeanSquaredError(y, Input(graph, DataField::kLabels));
  const SyntheticData data = {.num_samples = 6, .dims = {3}, .num_labels = 2};
  const Trainer trainer = {.mini_batch_size = 2,
                           .ltfb = Ltfb{.strategy = RandomPairwiseExchange{.scores = {{"loss"}}}, .tournaments = 2},
                           .kfac = Kfac{.compute_interval = 100, .print_matrix_summary = true}};
  const Experiment experiment =
      Export({.objective = {loss}, .metrics = {{loss, "loss"}}}, trainer, Sgd{.learn_rate = 0.1},
             {SyntheticReader(Mode::kTraining, data), SyntheticReader(Mode::kTournament, data)});
  InTeamsOf(4, [&](const Team& team) {
    RunOptions options = team.options;
    options.procs_per_trainer = 2;
    std::ostringstream log;
    EXPECT_EQ(Train(experiment, options, {&log, nullptr}).training.size(), 3);
    const std::vector<std::string> between_updates = absl::StrSplit(log.str(), "Aave");
    EXPECT_EQ(between_updates.size(), team.rank % 2 == 0 ? 4 : 1);
  });
}

INSTANTIATE_TEST_SUITE_P(Fabrics, SecondOrderRanks, ::testing::Values(Fabric::kReference, Fabric::kCpu),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::testing
