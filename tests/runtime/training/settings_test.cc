// A setting does what it says, or is refused.

#include <absl/strings/str_cat.h>

#include "tests/support/training.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Both gradients are 1, so each weights object ends at minus the sum of its rates. An epoch is one step.
Experiment BackboneAndHead(const std::string& callback) {
  return Experiment::FromText(absl::StrCat("model { callback { ", callback, R"( } num_epochs: 3
      layer { name: "backbone" weights: "backbone" weights_layer { dims: 1 } }
      layer { name: "head" weights: "head" weights_layer { dims: 1 } }
      weights { name: "backbone" optimizer { sgd { learn_rate: 0.001 } } } weights { name: "head" }
      objective_function { layer_term { layer: "backbone" } layer_term { layer: "head" } } }
    data_reader { reader { name: "synthetic" role: "train" num_samples: 4 synth_dimensions: "1" num_labels: 2
                           fraction_of_data_to_use: 1 } }
    trainer { mini_batch_size: 4 } optimizer { sgd { learn_rate: 1 } })"),
                              "two");
}

void ExpectSumsOfRates(const WeightsSet& set, double head, double backbone) {
  EXPECT_NEAR(-set.tensors.at("head").values[0], head, 1e-6);
  EXPECT_NEAR(-set.tensors.at("backbone").values[0], backbone, 1e-9);
}

class Settings : public TrainingTest {
 protected:
  static std::string Refusal(const Experiment& experiment) {
    return ErrorOf([&] { Run(experiment); });
  }

 private:
  WorkingFolder folder_;
};

TEST_P(Settings, AScheduleScalesEachRateAcrossARestartToo) {
  const std::vector<std::pair<std::string, double>> cases = {
      {"step_learning_rate { step: 1 amt: 0.5 }", 1 + .5 + .25},
      {"set_learning_rate { step: 1 val: 0.2 }", 1 + .2 + .2},
      {"drop_fixed_learning_rate { drop_epoch: 2 amt: 0.1 }", 1 + 1 + .1},
      {"linear_growth_learning_rate { target: 2 num_epochs: 2 }", 1 + 1.5 + 2},
      {"poly_learning_rate { power: 1 max_iter: 4 }", 1 + .75 + .5},
      {"cosine_decay_learning_rate { warmup_steps: 1 lr_max: 0.5 decay_steps: 2 }", 0 + .5 + .25},
      {"step_learning_rate { step: 1 amt: 0.5 } } callback { poly_learning_rate { power: 1 max_iter: 4 }",
       1 + .5 * .75 + .25 * .5}};
  for (const auto& [schedule, sum] : cases) {
    SCOPED_TRACE(schedule);
    ExpectSumsOfRates(Run(BackboneAndHead(schedule)).weights_set(), sum, sum / 1000);
    ASSERT_NE(Run(BackboneAndHead(schedule), After(2)).ending, Ending::kFinished);
    ExpectSumsOfRates(Run(BackboneAndHead(schedule)).weights_set(), sum, sum / 1000);
  }
}

TEST_P(Settings, AScheduleLeavesOtherWeightsAlone) {
  ExpectSumsOfRates(Run(BackboneAndHead("set_learning_rate { weights: 'backbone' step: 1 val: 0.002 }")).weights_set(),
                    3, .001 + .002 + .002);
}

TEST_P(Settings, ASessionsRateKeepsTheProportions) {
  Session session(BackboneAndHead("print {}"), {}, {.device = GetParam()});
  for (const double rate : {0.5, 0.0, 2.0}) {
    session.set_learning_rate(rate);
    session.Step(Mode::kTraining, {.size = 1});
  }
  ExpectSumsOfRates(session.all_weights(), 2.5, .0025);
}

TEST_P(Settings, TrainingWithoutAnOptimizerIsRefused) {
  EXPECT_THAT(Refusal(Bowl("")), HasSubstr("has no optimizer"));
  EXPECT_THAT(FinalWeights(Bowl("no_optimizer {}")), ElementsAre(3, -4));
  EXPECT_THAT(FinalWeights(With(Bowl(""), {"model.num_epochs=0"})), ElementsAre(3, -4));
}

TEST_P(Settings, WhatWouldLearnNothingIsRefused) {
  for (const char* optimizer : {"adam {}", "sgd { momentum: 0.9 }"})
    EXPECT_THAT(Refusal(Bowl(optimizer)), HasSubstr("has no learn_rate"));
  for (const char* schedule : {"step_learning_rate { step: 1 }", "drop_fixed_learning_rate { drop_epoch: 1 }",
                               "poly_learning_rate { max_iter: 2 }", "cosine_decay_learning_rate { warmup_steps: 1 }"})
    EXPECT_THAT(Refusal(BackboneAndHead(schedule)), HasSubstr("must be set, and above 0")) << schedule;
  EXPECT_THAT(Refusal(Bowl("sgd {}", "layer { parents: 'loss' softmax {} }")), HasSubstr("its output is constant"));
}

TEST_P(Settings, AFreezeThatALaterLayerWouldUndoIsRefused) {
  const std::string shared = R"(weights { name: "m" }
      layer { name: "a" parents: "w" weights: "m" freeze: true fully_connected { num_neurons: 2 } }
      layer { name: "b" parents: "a" weights: "m" fully_connected { num_neurons: 2 } })";
  EXPECT_THAT(Refusal(Bowl("sgd {}", shared)), HasSubstr("which an earlier layer freezes"));
}

TEST_P(Settings, OverridesWithoutEffectAreRefused) {
  const Experiment own = With(Bowl("sgd {}"), {"model.weights[0].optimizer={ sgd { learn_rate: 0.1 } }"});
  EXPECT_THAT(Refusal(With(own, {"optimizer.sgd.learn_rate=1"})), HasSubstr("no weights that are trained use"));
  const Experiment counted = With(Bowl("sgd {}"), {"trainer.training_algorithm={ parameters { "
                                                   "[type.googleapis.com/lbann_data.SGD] { stopping_criteria { "
                                                   "max_batches: 1 } } } }"});
  EXPECT_THAT(Refusal(With(counted, {"model.num_epochs=5"})), HasSubstr("the training_algorithm decides"));
}

TEST_P(Settings, BatchStatisticsOfOneValueAreRefused) {
  const Experiment experiment = Bowl("sgd {}", "", "batch_normalization { decay: 0.9 epsilon: 0.1 }");
  EXPECT_THAT(Refusal(With(experiment, {"trainer.mini_batch_size=1"})), HasSubstr("gets one value for each channel"));
}

TEST_P(Settings, WeightsThatNoGradientReachesAreNamed) {
  EXPECT_THAT(Run(Bowl("sgd {}", "", "stop_gradient {}")).warnings, HasSubstr("no gradient reaches the weights \"w\""));
  EXPECT_THAT(Run(Bowl("sgd {}")).warnings, ::testing::Not(HasSubstr("gradient")));
}

TEST_P(Settings, AnL2TermCountsAMaskOnlyIfItNamesIt) {
  const auto objective = [](const std::string& names) {
    const Experiment masked = Bowl("sgd {}", R"(layer { name: "mask" weights: "mask" weights_layer { dims: 1 } }
        weights { name: "mask" optimizer { no_optimizer {} } initializer { constant_initializer { value: -10 } } })");
    const std::string term =
        "model.objective_function={ layer_term { layer: 'loss' } l2_weight_regularization { scale_factor: 2 " + names +
        " } }";
    return Run(With(masked, {term})).test->objective;
  };
  EXPECT_THAT(objective(""), DoubleNear(25 + 25, 1e-4));
  EXPECT_THAT(objective("weights: ['w', 'mask']"), DoubleNear(25 + 25 + 100, 1e-4));
}

TEST_P(Settings, TheGradientCheckCanFailAtAnyObjective) {
  for (const char* offset : {"0", "-100", "1000"}) {
    const auto outcome = [&](const std::string& link) {
      const Experiment shifted =
          Bowl("sgd {}",
               absl::StrCat("layer { name: 'offset' constant { num_neurons: 1 value: ", offset,
                            " } } callback { check_gradients { error_on_failure: true execution_modes: 'test' } }"),
               link);
      return Refusal(
          With(shifted, {"model.objective_function={ layer_term { layer: 'loss' } layer_term { layer: 'offset' } }"}));
    };
    EXPECT_EQ(outcome("identity {}"), "no error") << offset;
    EXPECT_THAT(outcome("stop_gradient {}"), AllOf(HasSubstr("gradient"), HasSubstr("\"w\""))) << offset;
  }
}

TEST_P(Settings, TheBestOfALossIsTheLowest) {
  const auto best = [](const std::string& order) {
    std::filesystem::remove_all("top");
    const Experiment bowl = Bowl("sgd { learn_rate: 0.1 }",
                                 "callback { save_topk_models { dir: 'top' k: 1 metric: 'loss' " + order + " } }");
    Run(With(bowl, {"model.num_epochs=3", "data_reader.reader[1].role=validate"}));
    return Listing("top/trainer0");
  };
  EXPECT_THAT(best(""), ElementsAre("model0", "model0.epoch.3"));
  EXPECT_THAT(best("ascending_ordering: false"), ElementsAre("model0", "model0.epoch.1"));
}

INSTANTIATE_TEST_SUITE_P(Devices, Settings, ::testing::ValuesIn(kAllDevices), ::testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::testing
