#include "tests/runtime/comm/teams.h"
#include "tests/support/training.h"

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

INSTANTIATE_TEST_SUITE_P(Fabrics, SecondOrderRanks, ::testing::Values(Fabric::kReference, Fabric::kCpu),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::testing
