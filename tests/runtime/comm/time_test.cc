// Layers that are parallel in time, against the serial ones, which the table of layers checks against PyTorch.

#include <sstream>

#include "tests/runtime/comm/sequence_model.h"
#include "tests/support/experiments.h"
#include "tests/support/training.h"

namespace weft::testing {
namespace {

using enum SequenceModel::Cell;
using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;

constexpr DataType kDouble = DataType::kDouble;

// The settings of TorchBraid's own tests.
ParallelInTime Upstream(int64_t levels, int64_t cycles) {
  return {.max_levels = levels, .max_iters = cycles, .skip_downcycle = true};
}

// Three levels with FCF-relaxation.
ParallelInTime Fcf(int64_t cycles, const std::string& coarse_cell = "") {
  return {.max_levels = 3,
          .max_iters = cycles,
          .cfactor = {4},
          .fine_nrelax = 1,
          .nrelax = {1},
          .abs_tol = 0,
          .coarse_cell = coarse_cell};
}

SequenceModel LongMemory(SequenceModel::Cell cell) {
  return {cell, 128, 2, 16, 9, 20, kDouble, "last", false, /*remembers_long=*/true};
}

struct Comparison {
  std::string name;
  SequenceModel model;
  ParallelInTime settings;
  double tolerance;  // Gradients get ten times that.
  // Over many steps the initial states' gradient fades until any absolute bound would pass it, so it has a relative
  // one too. It is also the last to converge.
  double of_initial_gradient = 10 * tolerance;
};

class ParallelInTimeTest : public TeamTest {
 protected:
  static Team Alone(const Team& team) { return {1, 0, {.device = team.options.device, .threads = 1}}; }

  static void ExpectClose(const SequenceOutcome& got, const SequenceOutcome& want, double tolerance,
                          std::optional<double> of_initial_gradient = {}) {
    EXPECT_LT(RelativeError(got.output, want.output), tolerance);
    EXPECT_LT(RelativeError(got.input_gradient, want.input_gradient), 10 * tolerance);
    EXPECT_THAT(got.initial_gradient, ArrayNearAtScale(want.initial_gradient, tolerance, 1));
    EXPECT_LT(RelativeError(got.initial_gradient, want.initial_gradient), of_initial_gradient.value_or(10 * tolerance));
    for (size_t i = 0; i < want.weights_gradients.size(); ++i)
      EXPECT_LT(RelativeError(got.weights_gradients[i], want.weights_gradients[i]), 10 * tolerance) << "weights " << i;
  }

  // On 1, 2, 3 and 4 ranks.
  static void ExpectSerialResults(const std::vector<Comparison>& rows) {
    for (const Comparison& row : rows) {
      SCOPED_TRACE(row.name);
      std::optional<SequenceOutcome> serial;
      InTeamsOfEverySize([&](const Team& team) {
        if (!serial) serial = RunSequenceModel(row.model, {}, Alone(team));
        ExpectClose(RunSequenceModel(row.model, row.settings, team), *serial, row.tolerance, row.of_initial_gradient);
      });
    }
  }

  static bool IsSlow() { return GetParam() == Fabric::kReference; }
};

TEST_P(ParallelInTimeTest, OneLevelIsTheSerialLayer) {
  ExpectSerialResults({
      {"LSTM forward", {kLstm, 28, 2}, Upstream(1, 1), 1e-6},
      {"LSTM backward", {kLstm, 6}, Upstream(1, 1), 1e-6},
      {"LSTM after updates", {.steps = 6, .datatype = kDouble, .updates = 8}, Upstream(1, 1), 1e-11},
      {"implicit GRU forward", {kImplicitGru, 24, 2, 10}, Upstream(1, 1), 1e-6},
      {"implicit GRU backward", {kImplicitGru, 6, 2}, Upstream(1, 1), 1e-6},
      {"implicit GRU backward on a batch", {kImplicitGru, 6, 2, 8}, Upstream(1, 1), 1e-6},
      {"fewer steps than ranks", {kGru, 2, 2, 3, 2, 3, kDouble, "sequence"}, {}, 1e-12},
  });
}

// Steps of rate 1 magnify rounding a thousandfold, so in float32 the serial layer takes over the weights they lead to.
TEST_P(ParallelInTimeTest, ReadsTheWeightsAnewInEachStep) {
  InTeamsOfEverySize([&](const Team& team) {
    const SequenceOutcome got = RunSequenceModel({.steps = 6, .updates = 8}, Upstream(1, 1), team);
    ExpectClose(got, RunSequenceModel({.steps = 6, .weights = got.weights}, {}, Alone(team)), 1e-6);
  });
}

TEST_P(ParallelInTimeTest, ThreeLevelsReachTheSerialLayer) {
  if (IsSlow()) GTEST_SKIP() << "too long for the reference backend";
  ExpectSerialResults({
      {"LSTM forward", {kLstm, 28, 2}, Upstream(3, 20), 1e-6},
      {"LSTM backward", {kLstm, 27}, Upstream(3, 12), 1e-5, 1e-3},
      {"LSTM backward, to the cycle that makes it exact", {kLstm, 27}, Upstream(3, 14), 1e-6},
      {"implicit GRU forward", {kImplicitGru, 24, 2, 10}, Upstream(3, 20), 1e-6},
      {"implicit GRU backward", {kImplicitGru, 27, 2, 8}, Upstream(3, 20), 1e-5},
      {"synthetic LSTM",
       {kLstm, 128, 2, 100, 1},
       {.max_levels = 3, .max_iters = 8, .cfactor = {4}, .fine_nrelax = 3, .nrelax = {3}, .abs_tol = 0},
       1e-6,
       std::numeric_limits<double>::infinity()},  // That gradient is far below what the guesses leave of rounding.
  });
}

TEST_P(ParallelInTimeTest, TakesLossesAtEveryStepLengthsAndUnevenGrids) {
  const ParallelInTime uneven = {.max_levels = 9,
                                 .max_iters = 8,
                                 .cfactor = {3, 2},
                                 .nrelax = {1, 0},
                                 .adjoint = {{.max_levels = 2, .cfactor = {5}, .skip_downcycle = true}}};
  ExpectSerialResults({
      {"a loss at every step", {kGru, 23, 2, 3, 2, 3, kDouble, "sequence"}, uneven, 1e-11},
      {"lengths", {kLstm, 23, 2, 5, 2, 3, kDouble, "sequence", true}, uneven, 1e-11},
      {"final states with lengths", {kLstm, 11, 1, 2, 2, 3, kDouble, "states", true}, Upstream(3, 6), 1e-11},
      {"ranks without intervals", {kGru, 5, 1, 1, 2, 3, kDouble, "last"}, Upstream(2, 3), 1e-11},
  });
}

TEST_P(ParallelInTimeTest, LongMemoriesConvergeByTheCoarseGrid) {
  if (IsSlow()) GTEST_SKIP() << "too long for the reference backend";
  for (const SequenceModel::Cell cell : {kLstm, kGru, kImplicitGru}) {
    SCOPED_TRACE(static_cast<int>(cell));
    std::optional<SequenceOutcome> serial;
    InTeamsOfEverySize([&](const Team& team) {
      if (!serial) serial = RunSequenceModel(LongMemory(cell), {}, Alone(team));
      const auto error = [&](const ParallelInTime& settings) {
        return RelativeError(RunSequenceModel(LongMemory(cell), settings, team).AllWeightsGradients(),
                             serial->AllWeightsGradients());
      };
      EXPECT_LT(error(Fcf(8)), 1e-5);
      if (team.size == 4) {
        EXPECT_GT(error(Fcf(8, "none")), 1e-2);
      }
    });
  }
}

// The errors that remain are those of a step-by-step emulation of the method in PyTorch, on the same numbers.
TEST_P(ParallelInTimeTest, EachCoarseCellConvergesAtItsOwnRate) {
  if (IsSlow()) GTEST_SKIP() << "too long for the reference backend";
  struct Remainder {
    SequenceModel::Cell cell;
    ParallelInTime settings;
    double of_output, of_gradients;
  };
  ParallelInTime preset = Fcf(2);
  preset.skip_downcycle = true;
  preset.adjoint = {{.max_iters = 1, .fine_nrelax = 0}};
  const std::vector<Remainder> rows = {
      {kGru, Fcf(3, "same"), 1.3334, 1.3627},
      {kGru, Fcf(3, "blend"), 6.4578e-01, 6.5366e-01},
      {kGru, Fcf(3, "implicit"), 1.8164e-03, 2.2263e-03},
      {kGru, Fcf(3, "frozen"), 1.2189e-04, 2.2494e-04},
      {kLstm, Fcf(3, "same"), 7.1402e-01, 1.2073},
      {kLstm, Fcf(3, "blend"), 5.7914e-01, 9.4517e-01},
      {kLstm, Fcf(3, "implicit"), 3.7110e-02, 1.1829e-01},
      {kLstm, Fcf(3, "frozen"), 2.7467e-02, 8.6423e-02},
      {kImplicitGru, Fcf(3, "implicit"), 7.7828e-04, 8.6108e-04},
      {kGru, preset, 1.6004e-02, 1.1627e-01},
      {kLstm, preset, 3.3280e-01, 5.8204e-01},
  };
  InTeamsOf(1, [&](const Team& team) {
    for (size_t i = WorldRank(); i < rows.size(); i += 4) {
      const SequenceOutcome got = RunSequenceModel(LongMemory(rows[i].cell), rows[i].settings, team);
      const SequenceOutcome serial = RunSequenceModel(LongMemory(rows[i].cell), {}, team);
      EXPECT_NEAR(RelativeError(got.output, serial.output) / rows[i].of_output, 1, 1e-3) << i;
      EXPECT_NEAR(RelativeError(got.AllWeightsGradients(), serial.AllWeightsGradients()) / rows[i].of_gradients, 1,
                  1e-3)
          << i;
    }
  });
}

// Each cycle makes two more of the 7 later intervals start right, whatever the coarse cell.
TEST_P(ParallelInTimeTest, IsExactAfterEnoughCyclesAndNotBefore) {
  const SequenceModel model = {kLstm, 32, 1, 2, 2, 3, kDouble, "sequence", false, true};
  InTeamsOf(3, [&](const Team& team) {
    const SequenceOutcome serial = RunSequenceModel(model, {}, Alone(team));
    for (const bool skips : {false, true}) {
      ParallelInTime settings = Fcf(skips ? 5 : 4, "same");
      settings.skip_downcycle = skips;
      const SequenceOutcome exact = RunSequenceModel(model, settings, team);
      ExpectClose(exact, serial, 1e-12);
      --*settings.max_iters;
      const SequenceOutcome early = RunSequenceModel(model, settings, team);
      EXPECT_GT(RelativeError(early.output, serial.output), 1e-4);
      for (const size_t direction : {0, 1}) {
        EXPECT_LT(exact.convergence.at(direction).residual, 1e-12);
        EXPECT_GT(early.convergence.at(direction).residual, 1e-4);
      }
    }
  });
}

TEST_P(ParallelInTimeTest, ResultsShortOfConvergenceDoNotDependOnTheRanks) {
  const SequenceModel model = {kLstm, 37, 2, 3, 2, 3, kDouble, "sequence", true, true};
  ParallelInTime settings = Fcf(2);
  settings.cfactor = {3};
  settings.skip_downcycle = true;
  InTeamsOfEverySize([&](const Team& team) {
    const SequenceOutcome alone = RunSequenceModel(model, settings, Alone(team));
    EXPECT_GT(alone.convergence.at(0).residual, 1e-4);
    for (const int64_t group_size : team.size == 4 ? std::vector{0, 1, 2} : std::vector{0}) {
      ParallelInTime grouped = settings;
      grouped.group_size = group_size;
      const SequenceOutcome shared = RunSequenceModel(model, grouped, team);
      ExpectClose(shared, alone, 1e-12);
      for (const size_t direction : {0, 1})
        EXPECT_NEAR(shared.convergence.at(direction).residual, alone.convergence.at(direction).residual, 1e-12);
    }
  });
}

TEST_P(ParallelInTimeTest, StopsAtTheToleranceWithTheResultOfThatManyCycles) {
  // With one sample, a group of the 2 by 2 ranks has none, and must stop all the same.
  const SequenceModel model = {kGru, 64, 1, 1, 2, 3, kDouble, "sequence", false, true};
  InTeamsOf(4, [&](const Team& team) {
    for (const double tolerance : {1e-2, 1e-3, 1e-4}) {
      ParallelInTime settings = Fcf(9);
      settings.abs_tol = tolerance;
      settings.group_size = 2;
      const SequenceOutcome stopped = RunSequenceModel(model, settings, team);
      for (const Convergence& solve : stopped.convergence) {
        EXPECT_LT(solve.cycles, 8);
        EXPECT_FALSE(solve.MissedTolerance()) << solve.residual;
      }
      ParallelInTime counted = Fcf(stopped.convergence.at(0).cycles);
      counted.adjoint = {{.max_iters = stopped.convergence.at(1).cycles}};
      ExpectClose(stopped, RunSequenceModel(model, counted, team), 1e-13);
    }
  });
}

TEST_P(ParallelInTimeTest, ALossAtEveryStepGetsAFullAdjointCycle) {
  InTeamsOf(2, [&](const Team& team) {
    for (const auto& [output, cycles] : {std::pair("last", 1), std::pair("sequence", 2)}) {
      const SequenceOutcome outcome = RunSequenceModel({kGru, 8, 1, 2, 2, 3, kDouble, output}, Upstream(2, 1), team);
      EXPECT_EQ(outcome.convergence.at(0).cycles, 1);
      EXPECT_EQ(outcome.convergence.at(1).cycles, cycles);
    }
  });
}

Experiment SmallTraining(const std::string& settings, const std::string& trainer = "") {
  return Experiment::FromText("trainer { mini_batch_size: 4 " + trainer + R"( } optimizer { sgd { learn_rate: 0.1 } }
    model { num_epochs: 2 objective_function { layer_term { layer: "loss" } }
      layer { name: "x" input { data_field: "samples" } }
      layer { name: "g" parents: "x" gru { hidden_size: 3 parallel_in_time { )" +
                                  settings + R"( } } }
      layer { name: "loss" parents: "g" l2_norm2 {} } }
    data_reader { reader { name: "synthetic" role: "train" num_samples: 10 fraction_of_data_to_use: 1 synth_dimensions: "32 2" } })",
                              "f");
}

TEST_P(ParallelInTimeTest, LogsTheResidualAndWarnsOnceOfAMissedTolerance) {
  InTeamsOf(2, [&](const Team& team) {
    std::ostringstream log, warnings;
    const TrainingResult result =
        Train(SmallTraining("max_levels: 2 max_iters: 1 abs_tol: 1e-6 adjoint { max_iters: 20 abs_tol: 1e-3 }"),
              team.options, {&log, &warnings});
    EXPECT_TRUE(result.training.at(1).convergence.at(0).MissedTolerance());
    if (team.rank > 0) return;
    EXPECT_THAT(log.str(), AllOf(ContainsRegex("training epoch 1 g forward residual : [0-9.e-]+ after 1 cycle\n"),
                                 HasSubstr("training epoch 0 g adjoint residual : ")));
    EXPECT_THAT(
        warnings.str(),
        ::testing::MatchesRegex("weft: running[^\n]*\nf:4: warning: GRU \"g\" misses its abs_tol of 1e-06: the forward "
                                "residual is [0-9.e-]+ after 1 cycle\n  hint: [^\n]*raise max_iters[^\n]*\n"));
  });
}

TEST_P(ParallelInTimeTest, RefusesGroupsThatCannotShareTime) {
  InTeamsOf(4, [&](const Team& team) {
    const auto error = [&](const Experiment& experiment) {
      return ErrorOf([&] { Train(experiment, team.options, kQuiet); });
    };
    const std::string ring = "neighbor_averaging { topology: 'ring' }";
    EXPECT_THAT(error(SmallTraining("group_size: 3")),
                HasSubstr("f:4: error: GRU \"g\" splits time over groups of 3 ranks, but the trainer has 4"));
    EXPECT_THAT(error(SmallTraining("", ring)), HasSubstr("set group_size: 1"));
    const auto objective = [&](const std::string& settings) {
      return Train(SmallTraining(settings + " group_size: 1", ring), team.options, kQuiet).training.at(1).objective;
    };
    EXPECT_NEAR(objective("max_levels: 2 max_iters: 15"), objective(""), 1e-5);
  });
}

INSTANTIATE_TEST_SUITE_P(Fabrics, ParallelInTimeTest, ::testing::ValuesIn(kAllFabrics),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::testing
