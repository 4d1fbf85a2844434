#include "tests/runtime/comm/teams.h"
#include "tests/support/experiments.h"
#include "weft/weft.h"

namespace weft::testing {
namespace {

class OwnSamplesTest : public TeamTest {};

// With the loss (w x - t)^2, a step of rate 1/2 from w = 0 gives the mean of x t.
TEST_P(OwnSamplesTest, CountOnceEachHoweverTheyAreSpread) {
  const Graph graph;
  const Weights zeros(graph, {.initializer = ConstantInitializer{}, .name = "w"});
  const Layer y =
      FullyConnected(Input(graph, DataField::kSamples), {.num_neurons = 1, .has_bias = false, .weights = {zeros}});
  const Experiment experiment =
      Export({.objective = {MeanSquaredError(y, Input(graph, DataField::kResponses))}}, {}, Sgd{.learn_rate = 0.5});
  InTeamsOfEverySize([&](const Team& team) {
    for (const std::array<int64_t, 4> counts :
         {std::array<int64_t, 4>{9, 0, 0, 0}, {0, 1, 7, 2}, {3, 0, 4, 1}, {0, 0, 0, 0}}) {
      std::vector<float> x, t;
      std::vector<double> sums(2);
      double total = 0;
      for (int rank = 0; rank < team.size; ++rank) {
        for (int64_t i = 0; i < counts[rank]; ++i) {
          const auto value = static_cast<float>(++total);
          sums = {sums[0] + value * value * value, sums[1] + value * value};
          if (rank == team.rank) x.insert(x.end(), {value, 1}), t.push_back(value * value);
        }
      }
      Session session(experiment, {.samples = {{2}}, .responses = {{1}}}, team.options);
      session.StepOnOwn(Mode::kTraining, {.count = counts[team.rank], .samples = x, .responses = t});
      for (double& sum : sums) sum /= std::max(1.0, total);
      EXPECT_THAT(session.weights("w").values, ArrayNear(sums, 1e-6));
      EXPECT_THAT(ErrorOf([&] { session.StepOnOwn(Mode::kTraining, {.count = team.rank == 0 ? 1 : 0}); }),
                  ::testing::HasSubstr("1 samples need 2 values of samples, but got 0"));
    }
  });
}

INSTANTIATE_TEST_SUITE_P(Fabrics, OwnSamplesTest, ::testing::ValuesIn(kAllFabrics),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::testing
