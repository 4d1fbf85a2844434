#include <absl/strings/str_cat.h>

#include <cmath>

#include "runtime/lbfgs/line_search.h"
#include "runtime/lbfgs/solver.h"
#include "tests/support/training.h"
#include "weft/weft.h"

namespace weft::testing {
namespace {

using runtime::LbfgsSolver;
using runtime::LinePoint;
using ::testing::AllOf;
using ::testing::DoubleNear;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(LineSearch, MeetsTheStrongWolfeConditionsFromAnyFirstStep) {
  const std::vector<std::function<LinePoint(double)>> lines = {
      // The first two are Moré and Thuente's.
      [](double t) { return LinePoint{t, -t / (t * t + 2), (t * t - 2) / std::pow(t * t + 2, 2)}; },
      [](double t) {
        const double u = t + 0.1;
        return LinePoint{t, std::pow(u, 5) - 2 * std::pow(u, 4), 5 * std::pow(u, 4) - 8 * std::pow(u, 3)};
      },
      [](double t) { return LinePoint{t, 1e-30 * (t - 3) * (t - 3), 2e-30 * (t - 3)}; },
      [](double t) { return LinePoint{t, -2 * t - std::log(1 - t), 1 / (1 - t) - 2}; }};
  for (const auto& line : lines) {
    for (const double first : {1e-3, 0.1, 1.0, 10.0, 1e3}) {
      const LinePoint start = line(0), found = runtime::SearchLine(line, start, first, 25).value_or(start);
      EXPECT_LE(found.value, start.value + 1e-4 * found.step * start.slope) << first;
      EXPECT_LE(std::abs(found.slope), -0.9 * start.slope) << first;
    }
  }
}

TEST(LbfgsSolver, FindsTheBottomOfRosenbrocksValleyAtAnyScale) {
  for (const double scale : {1e-20, 1.0, 1e20}) {
    int evaluations = 0;
    const auto rosenbrock = [&](LbfgsSolver::Point& point) {
      const double x = point.x[0], wall = point.x[1] - x * x;
      point.value = scale * (100 * wall * wall + (1 - x) * (1 - x));
      point.gradient = {scale * (-400 * wall * x - 2 * (1 - x)), scale * 200 * wall};
      ++evaluations;
    };
    LbfgsSolver solver(5);
    solver.point.x = {-1.2, 1};
    rosenbrock(solver.point);
    while (solver.point.value > scale * 1e-20) ASSERT_TRUE(solver.Step(rosenbrock, 25));
    EXPECT_THAT(solver.point.x, Each(DoubleNear(1, 1e-9)));
    EXPECT_LE(evaluations, 60);
    EXPECT_EQ(solver.history.size(), 5);
  }
}

class LbfgsRun : public TrainingTest {
 protected:
  // y = slope * x + offset on the points (0, 1), (1, 3), (2, 2), (3, 5) and (4, 4), in mini-batches of 2, 2 and 1.
  Experiment Line(const std::string& lbfgs, const std::string& extra = "") const {
    return Experiment::FromText(
        absl::StrCat("trainer { mini_batch_size: 2 lbfgs { ", lbfgs, " } }\nmodel { ", extra, R"(
      layer { name: "x" input { data_field: "samples" } }
      layer { name: "y" input { data_field: "responses" } }
      layer { name: "fit" parents: "x" weights: ["slope", "offset"] fully_connected { num_neurons: 1 has_bias: true } }
      layer { name: "loss" parents: ["fit", "y"] mean_squared_error {} }
      weights { name: "slope" } weights { name: "offset" }
      objective_function { layer_term { layer: "loss" } }
      metric { layer_metric { layer: "fit" } } }
      data_reader { reader { name: "numpy" role: "train" shuffle: true disable_labels: true fraction_of_data_to_use: 1
                             data_filename: ")",
                     folder_.WriteNpy("points.npy", 5, {0, 1, 1, 3, 2, 2, 3, 5, 4, 4}), "\" } }"),
        "line");
  }

  static std::vector<double> SlopeAndOffset(const TrainingResult& result) {
    return {result.weights.at("slope").values[0], result.weights.at("offset").values[0]};
  }

 private:
  WorkingFolder folder_;
};

// The means of x, y, xx and xy are 2, 3, 6 and 7.6. An objective of 7 digits fixes the weights to half as many.
TEST_P(LbfgsRun, SolvesLeastSquaresOverAllMiniBatches) {
  const LoggedResult result = Run(Line("max_iterations: 50", "callback { print {} }"));
  EXPECT_THAT(SlopeAndOffset(result), ElementsAre(DoubleNear(0.8, 1e-3), DoubleNear(1.4, 1e-3)));
  EXPECT_NEAR(result.lbfgs.value().objective, 0.72, 1e-5);
  EXPECT_NEAR(result.training.at(0).metric("fit"), 3, 1e-3);
  EXPECT_THAT(result.log,
              AllOf(HasSubstr("training epoch 0 objective function : 0.72\n"), HasSubstr("epoch 0 L-BFGS : ")));
  EXPECT_THAT(result.warnings, HasSubstr("weft: L-BFGS ended after "));
}

TEST_P(LbfgsRun, IncludesPenaltiesAndLeavesOutWeightsWithoutOptimizer) {
  // 2 * (6 * slope - 7.6) + 4 * slope = 0.
  const LoggedResult result =
      Run(With(Line("max_iterations: 50"), {"model.weights[1].optimizer={ no_optimizer {} }",
                                            "model.objective_function.l2_weight_regularization={ scale_factor: 4 }"}));
  EXPECT_THAT(SlopeAndOffset(result), ElementsAre(DoubleNear(0.95, 1e-3), 0));
  EXPECT_LT(result.lbfgs.value().iterations, 10) << "rounding should end it";
}

INSTANTIATE_TEST_SUITE_P(Devices, LbfgsRun, ::testing::ValuesIn(kAllDevices), ::testing::PrintToStringParamName());

// What does not depend on the device.
class LbfgsOnHost : public LbfgsRun {
 protected:
  static Experiment AfterAdam(const std::string& lbfgs, const std::string& checkpoint = "checkpoint_dir: 'saved'") {
    return With(Restartable(checkpoint), {"model.num_epochs=1", "model.callback[1].early_stopping.patience=99",
                                          "trainer.lbfgs={ " + lbfgs + " }"});
  }
};

TEST_P(LbfgsOnHost, SaysWhyItEnded) {
  const auto result_of = [&](const std::string& lbfgs) { return Run(Line(lbfgs)).lbfgs.value(); };
  EXPECT_EQ(result_of("max_iterations: 2").ending, LbfgsEnding::kMaxIterations);
  EXPECT_EQ(result_of("max_iterations: 2").iterations, 2);
  EXPECT_EQ(result_of("max_evaluations: 3").ending, LbfgsEnding::kMaxEvaluations);
  EXPECT_EQ(result_of("max_evaluations: 3").evaluations, 3);
  EXPECT_EQ(result_of("max_iterations: 99 change_tolerance: 0.1").ending, LbfgsEnding::kChangeTolerance);
  EXPECT_EQ(result_of("max_iterations: 99 gradient_tolerance: 0.1").ending, LbfgsEnding::kGradientTolerance);
  EXPECT_EQ(result_of("max_iterations: 99 gradient_tolerance: 99").iterations, 0);
  EXPECT_EQ(result_of("max_iterations: 99").ending, LbfgsEnding::kNoProgress);
}

// The objective is 10 * w - log(w), from w = `start`.
Experiment Barrier(double start) {
  const Graph graph;
  const Weights weights(graph, {.initializer = ConstantInitializer{.value = start}, .name = "w"});
  const Layer w = WeightsLayer(graph, {.dims = {1}, .weights = {weights}});
  return Export({.objective = {10 * w - Log(w, {.name = "logarithm"})}, .num_epochs = 0},
                {.lbfgs = Lbfgs{.max_iterations = 30}}, {},
                {SyntheticReader(Mode::kTraining, {.num_samples = 1, .dims = {1}, .num_labels = 2})});
}

TEST_P(LbfgsOnHost, BacksOffFromANanButCannotStartAtOne) {
  EXPECT_THAT(FinalWeights(Barrier(0.5)), ElementsAre(DoubleNear(0.1, 1e-4)));  // The first trial is at -0.5.
  EXPECT_THAT(ErrorOf([] { Run(Barrier(-1)); }), AllOf(HasSubstr("the start of L-BFGS iteration 0 is not finite"),
                                                       HasSubstr("\"logarithm\" gives a NaN")));
}

TEST_P(LbfgsOnHost, DrawsOnlyAtItsInterval) {
  const auto rises = [](const std::string& more) {
    const TrainingResult result = Run(AfterAdam("max_iterations: 24 iterations_per_epoch: 1 " + more));
    std::vector<size_t> iterations;
    EXPECT_EQ(result.training.size(), 25);
    EXPECT_EQ(result.validation.size(), 25);
    for (size_t i = 2; i < result.training.size(); ++i) {
      if (result.training[i].objective >= result.training[i - 1].objective) iterations.push_back(i - 1);
    }
    return iterations;
  };
  EXPECT_THAT(rises(""), ElementsAre());
  EXPECT_THAT(rises("redraw_interval: 12"), ElementsAre(12)) << "the labels are random, so new ones fit worse";
}

TEST_P(LbfgsOnHost, HoldsTheStatisticsOfBatchNormalization) {
  const TrainingResult before = Run(With(Restartable(""), {"model.num_epochs=1"})),
                       after = Run(AfterAdam("max_iterations: 3"));
  EXPECT_EQ(after.weights.at("normal_running_mean").values, before.weights.at("normal_running_mean").values);
  EXPECT_NE(after.weights.at("w").values, before.weights.at("w").values);
}

TEST_P(LbfgsOnHost, AStopBeforeAnyStepChangesNoBit) {
  const Experiment experiment =
      With(AfterAdam("max_iterations: 11 iterations_per_epoch: 4 history_size: 3 redraw_interval: 5"),
           {"model.callback[0]={ print {} }"});
  const LoggedResult unbroken = Run(experiment);
  LoggedResult pieces;
  std::string log;
  int count = 0;
  do {
    pieces = Run(experiment, After(1));
    log += pieces.log;
  } while (pieces.ending != Ending::kFinished && ++count < 100);
  EXPECT_GT(count, 30);
  ExpectSameRun(pieces, unbroken, 0);
  EXPECT_EQ(pieces.lbfgs.value().evaluations, unbroken.lbfgs.value().evaluations);
  EXPECT_THAT(log, HasSubstr(unbroken.log.substr(unbroken.log.rfind("training epoch 3 L-BFGS"))));
}

TEST_P(LbfgsOnHost, ContinuesAFinishedRunButDoesNotGoBack) {
  constexpr const char* kSaves = "checkpoint_dir: 'saved' checkpoint_epochs: 1";
  const TrainingResult straight = Run(AfterAdam("max_iterations: 9", ""));
  Run(With(Restartable(kSaves), {"model.num_epochs=1", "model.callback[1].early_stopping.patience=99"}));
  Run(AfterAdam("max_iterations: 4", kSaves));
  const LoggedResult rest = Run(AfterAdam("max_iterations: 9", kSaves));
  EXPECT_THAT(rest.warnings, HasSubstr("continuing from"));
  EXPECT_EQ(rest.weights.at("w").values, straight.weights.at("w").values);
  EXPECT_THAT(ErrorOf([] { Run(AfterAdam("max_iterations: 8", kSaves)); }),
              HasSubstr("the checkpoint is at L-BFGS iteration 9, but this run ends after 8"));
  EXPECT_THAT(ErrorOf([] { Run(With(AfterAdam("max_iterations: 9", kSaves), {"model.num_epochs=2"})); }),
              HasSubstr("has gone on to L-BFGS after 1 epoch, but this run has more"));
}

TEST_P(LbfgsOnHost, RefusesWhatCannotWork) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"trainer.lbfgs.max_iterations=0", "lbfgs needs max_iterations or max_evaluations"},
      {"trainer.lbfgs.history_size=-1", "history_size in LBFGS must be from 0"},
      {"trainer.lbfgs.change_tolerance=nan", "change_tolerance in LBFGS must be 0 or more"},
      {"trainer.lbfgs={ max_iterations: 999999999999999 history_size: 999999999999999 }", "lower history_size"},
      {"trainer.periodic_averaging={}", "lbfgs cannot be combined with periodic_averaging"},
      {"trainer.callback={ ltfb { metric: 'fit' } }", "the callback ltfb cannot be combined with lbfgs"},
      {"model.callback={ mixup { layers: 'x' alpha: 1 } }", "the callback mixup cannot be combined with lbfgs"},
      {"model.callback={ clip_gradient_norm { value: 1 } }", "acts on the optimizer's steps, but lbfgs runs alone"},
      {"model.num_epochs=1", "to run L-BFGS alone, choose 0 epochs"},
      {"optimizer={ no_optimizer {} }", "lbfgs has no weights to train"}};
  for (const auto& [change, complaint] : cases)
    EXPECT_THAT(ErrorOf([&] { Run(With(Line("max_iterations: 1"), {change})); }), HasSubstr(complaint));
}

INSTANTIATE_TEST_SUITE_P(Devices, LbfgsOnHost, ::testing::Values(Device::kCpu), ::testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::testing
