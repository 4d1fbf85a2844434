// The callbacks that change what is computed.

#include <absl/strings/str_cat.h>

#include <numeric>

#include "tests/support/experiments.h"
#include "tests/support/training.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::AnyOf;
using ::testing::DoubleNear;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using Numbers = std::vector<double>;

constexpr const char* kValidation = "data_reader.reader[1].role=validate";

Experiment BowlWith(const std::string& callback, int epochs, const std::string& optimizer = "sgd { learn_rate: 0.1 }") {
  return With(Bowl(optimizer, "callback { " + callback + " }"), {absl::StrCat("model.num_epochs=", epochs)});
}

Numbers Objectives(const std::vector<PassResult>& passes) {
  Numbers objectives;
  for (const PassResult& pass : passes) objectives.push_back(pass.objective);
  return objectives;
}

// A step at the rate r multiplies the bowl's objective by (1 - 2r)^2.
Numbers RatesOf(const TrainingResult& result) {
  Numbers objectives = Objectives(result.training), rates;
  objectives.push_back(result.test->objective);
  for (size_t i = 1; i < objectives.size(); ++i)
    rates.push_back((1 - std::sqrt(objectives[i] / objectives[i - 1])) / 2);
  return rates;
}

// The mean and the standard deviation.
std::pair<double, double> Spread(const Numbers& values) {
  const auto count = static_cast<double>(values.size());
  const double mean = std::reduce(values.begin(), values.end()) / count;
  return {mean, std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) / count - mean * mean)};
}

// A model on `samples` samples in mini-batches of `batch`, none of whose data it needs to read.
Experiment Trained(const std::string& model, const std::string& optimizer, int samples = 1, int batch = 1) {
  return Experiment::FromText(
      absl::StrCat("model { num_epochs: 1 ", model, " } optimizer { ", optimizer, " } trainer { mini_batch_size: ",
                   batch, " } data_reader { reader { name: 'synthetic' role: 'train' num_samples: ", samples,
                   " synth_dimensions: '1' num_labels: 2 fraction_of_data_to_use: 1 } }"),
      "f");
}

// Layers and weights of these names, which start at 0 and whose sum is the objective: each gradient is 1.
std::string Slopes(const std::vector<std::string>& names, int size = 1) {
  std::string model, terms;
  for (const std::string& name : names) {
    absl::StrAppend(&model, "layer { name: '", name, "' weights: '", name, "' weights_layer { dims: ", size,
                    " } } weights { name: '", name, "' } ");
    absl::StrAppend(&terms, "layer_term { layer: '", name, "' } ");
  }
  return absl::StrCat(model, "objective_function { ", terms, "} ");
}

std::vector<std::string> Numbered(int count) {
  std::vector<std::string> names;
  while (count-- > 0) names.push_back(absl::StrCat("w", count));
  return names;
}

class Callbacks : public TrainingTest {};

TEST_P(Callbacks, SchedulesGiveEachStepItsRate) {
  const std::vector<std::pair<std::string, Numbers>> cases = {
      {"step_learning_rate { step: 2 amt: 0.5 }", {.1, .1, .05, .05, .025}},
      {"set_learning_rate { step: 2 val: 0.2 }", {.1, .1, .2, .2, .2}},
      {"drop_fixed_learning_rate { drop_epoch: [3, 1] amt: 0.5 }", {.1, .05, .05, .025, .025}},
      {"linear_growth_learning_rate { target: 0.2 num_epochs: 2 delay: 1 }", {.1, .1, .15, .2, .2}},
      {"poly_learning_rate { power: 2 max_iter: 4 end_lr: 0.02 }", {.1, .065, .04, .025, .02}},
      {"poly_learning_rate { power: 1 num_epochs: 2 }", {.1, .05, 0, 0, 0}},
      {"cosine_decay_learning_rate { initial_warmup_learning_rate: 0.02 warmup_steps: 2 lr_max: 0.1 lr_min: 0.04 "
       "decay_steps: 2 }",
       {.02, .06, .1, .07, .04}},
      {"cosine_decay_learning_rate { lr_min: 0.04 decay_steps: 2 }", {.1, .07, .04, .04, .04}},
      {"optimizerwise_adaptive_learning_rate { scale: 3 }", {.15, .15, .15, .15, .15}},
      {"linear_growth_learning_rate { target: 0.2 num_epochs: 1 } } callback { drop_fixed_learning_rate { drop_epoch: "
       "2 amt: 0.25 }",
       {.1, .2, .05, .05, .05}},
  };
  for (const auto& [schedule, rates] : cases)
    EXPECT_THAT(RatesOf(Run(BowlWith(schedule, 5))), ArrayNear(rates, 1e-6)) << schedule;
}

TEST_P(Callbacks, AnOverrideOfARateThatAScheduleReplacesIsRefused) {
  const auto error_with = [](const std::string& peak) {
    const Experiment bowl = BowlWith("cosine_decay_learning_rate { decay_steps: 2 " + peak + " }", 1);
    return ErrorOf([&] { Run(With(bowl, {"optimizer.sgd.learn_rate=0.01"})); });
  };
  EXPECT_THAT(error_with("lr_max: 0.1"), ::testing::HasSubstr("learn_rate=0.01: error: this has no effect"));
  EXPECT_EQ(error_with(""), "no error");
}

TEST_P(Callbacks, AStepScheduleLogsOnlyAtAnEpochsEnd) {
  const std::string log = Run(With(BowlWith("poly_learning_rate { power: 1 num_epochs: 2 end_lr: 0.05 }", 3),
                                   {"trainer.mini_batch_size=1"}))
                              .log;
  EXPECT_EQ(log,
            "Model 0: changing global learning rate to 0.075 at epoch 1\n"
            "Model 0: changing global learning rate to 0.05 at epoch 2\n");
}

// At the rate 1 the weights only change their sign, so the objective never improves.
TEST_P(Callbacks, TheAdaptiveRateDropsAfterItsPatience) {
  EXPECT_THAT(
      Objectives(
          Run(BowlWith("adaptive_learning_rate { patience: 1 amt: 0.25 }", 6, "sgd { learn_rate: 1 }")).training),
      ArrayNear(std::vector<double>{25, 25, 25, 25, 6.25, 1.5625}, 1e-7));
}

TEST_P(Callbacks, EarlyStoppingWaitsForItsPatience) {
  const auto epochs = [](const std::string& optimizer) {
    return Run(With(BowlWith("early_stopping { patience: 2 }", 9, optimizer), {kValidation})).training.size();
  };
  EXPECT_EQ(epochs("sgd { learn_rate: 1 }"), 4);
  EXPECT_EQ(epochs("sgd { learn_rate: 0.1 }"), 9);
  EXPECT_THAT(ErrorOf([] { Run(BowlWith("early_stopping {}", 1)); }),
              HasSubstr("error: early_stopping has no validation"));
}

TEST_P(Callbacks, AMiniBatchScheduleDoublesTheSizeAndTheRate) {
  const auto model = Slopes({"w"}) + "callback { step_minibatch { starting_mbsize: 2 step: 1 } }";
  EXPECT_THAT(FinalWeights(With(Trained(model, "sgd { learn_rate: 1 }", 6, 8), {"model.num_epochs=2"})),
              ElementsAre(-(3 * 1 + 2 * 2)));
}

TEST_P(Callbacks, ClippingIsPerWeightsUnlessGlobal) {
  const auto clipped = [](const std::string& settings) {
    const std::string model =
        Slopes({"a", "b", "c", "d"}, 4) + "callback { clip_gradient_norm { value: 1 " + settings + " } }";
    const TrainingResult result = Run(Trained(model, "sgd { learn_rate: 1 }"));
    return Numbers{result.weights.at("a").values[0], result.weights.at("d").values[0]};
  };
  EXPECT_THAT(clipped(""), ElementsAre(-0.5, -0.5));
  EXPECT_THAT(clipped("global_norm: true"), ElementsAre(-0.25, -0.25));
  EXPECT_THAT(clipped("weights: 'a b'"), ElementsAre(-0.5, -1));
}

TEST_P(Callbacks, SetWeightsValueActsOnAnyWeightsBeforeItsStep) {
  const std::string model = Slopes({"a", "w"}) + "callback { set_weights_value { weights: 'w' value: 10 step: 3 } }";
  EXPECT_THAT(FinalWeights(Trained(model, "sgd { learn_rate: 1 }", 5)), ElementsAre(8));
}

TEST_P(Callbacks, ReplaceWeightsCopiesAfterEachInterval) {
  const std::string model = Slopes({"a"}) + R"(layer { name: "copy" weights: "w" weights_layer { dims: 1 } }
      weights { name: "w" optimizer { no_optimizer {} } }
      callback { replace_weights { source_layers: "a" destination_layers: "copy" batch_interval: 3 } })";
  EXPECT_THAT(FinalWeights(Trained(model, "sgd { learn_rate: 1 }", 8)), ElementsAre(-6));
}

TEST_P(Callbacks, AlternateUpdatesTakesTurnsAndLeavesFrozenStateAlone) {
  const std::string model =
      Slopes({"a", "b", "both"}) +
      "callback { alternate_updates { layers_1: 'a both' layers_2: 'b both' iters_1: 2 iters_2: 1 } }";
  const auto moved = [&](const std::string& optimizer) {
    const auto weights = Run(Trained(model, optimizer, 7)).weights;
    return Numbers{-weights.at("a").values[0], -weights.at("b").values[0], -weights.at("both").values[0]};
  };
  EXPECT_THAT(moved("sgd { learn_rate: 1 }"), ElementsAre(5, 2, 7));
  // The velocities of n steps sum to 2n - 2 + 2^(1 - n).
  EXPECT_THAT(moved("sgd { learn_rate: 1 momentum: 0.5 }"), ElementsAre(8.0625, 2.5, 12.015625));
  // With a constant gradient, each step that Adam counts is the rate.
  EXPECT_THAT(moved("adam { learn_rate: 1 beta1: 0.5 beta2: 0.9 }"), ArrayNear(Numbers{5, 2, 7}, 1e-6));
}

TEST_P(Callbacks, AlternateUpdatesSwitchesAnIdentityZero) {
  const std::string model = R"(layer { name: "one" constant { value: 1 num_neurons: 1 } }
      layer { name: "gate" parents: "one" identity_zero {} } objective_function { layer_term { layer: "gate" } }
      callback { alternate_updates { layers_2: "gate" iters_1: 3 iters_2: 1 } })";
  EXPECT_EQ(Run(Trained(model, "sgd {}", 8)).training[0].objective, 0.25);
}

TEST_P(Callbacks, PerturbedRatesAreLogNormal) {
  const auto logarithms = [](const std::string& callback, const std::string& optimizer) {
    Numbers values;
    for (const auto& [name, tensor] :
         Run(Trained(Slopes(Numbered(100)) + "callback { " + callback + " }", optimizer)).weights)
      values.push_back(std::log(-tensor.values[0]));
    return Spread(values);
  };
  const auto like_half_a_normal = ::testing::Pair(DoubleNear(0, 0.2), DoubleNear(0.5, 0.14));
  EXPECT_THAT(logarithms("perturb_learning_rate { learning_rate_factor: 0.5 }", "sgd { learn_rate: 1 }"),
              like_half_a_normal);
  EXPECT_THAT(logarithms("perturb_adam { learning_rate_factor: 0.5 }", "adam { learn_rate: 1 }"), like_half_a_normal);
  // A step is the rate over 1 + eps.
  EXPECT_THAT(logarithms("perturb_adam { eps_factor: 0.5 }", "adam { learn_rate: 1e6 beta2: 1e-30 eps: 1e6 }"),
              like_half_a_normal);
}

TEST_P(Callbacks, RatesArePerturbedAgainOnlyIfAsked) {
  const Numbers once =
      RatesOf(Run(BowlWith("perturb_learning_rate { learning_rate_factor: 0.2 batch_interval: 2 }", 4)));
  EXPECT_THAT(once, Each(AllOf(DoubleNear(once[0], 1e-6), Not(DoubleNear(0.1, 1e-4)))));
  const Numbers often = RatesOf(Run(BowlWith(
      "perturb_learning_rate { learning_rate_factor: 0.2 batch_interval: 2 perturb_during_training: true }", 4)));
  EXPECT_THAT(often, ElementsAre(DoubleNear(once[0], 1e-6), DoubleNear(once[0], 1e-6), Not(DoubleNear(once[0], 1e-4)),
                                 DoubleNear(often[2], 1e-6)));
}

TEST_P(Callbacks, PerturbAdamMovesTheBetas) {
  const std::string adam = "adam { learn_rate: 1 beta1: 0.5 beta2: 0.5 }";
  const Numbers plain = FinalWeights(BowlWith("perturb_adam {}", 3, adam));
  EXPECT_THAT(plain, ArrayNear(FinalWeights(BowlWith("print {}", 3, adam)), 1e-6));
  for (const std::string beta : {"beta1", "beta2"})
    EXPECT_THAT(FinalWeights(BowlWith("perturb_adam { " + beta + "_factor: 1 }", 3, adam)),
                Not(ArrayNear(plain, 1e-4)));
}

TEST_P(Callbacks, PerturbDropoutChangesWhatIsKeptAndItsScale) {
  const LoggedResult result =
      Run(Trained(R"(layer { name: "w" weights: "w" weights_layer { dims: 4000 } } weights { name: "w" }
      layer { name: "d" parents: "w" dropout { keep_prob: 0.8 } } objective_function { layer_term { layer: "d" } }
      callback { perturb_dropout { keep_dropout_factor: 1 } })",
                  "sgd { learn_rate: 1 }"));
  const double keep = std::stod(result.log.substr(result.log.rfind(' ')));
  EXPECT_THAT(keep, AllOf(DoubleNear(0.75, 0.25), Not(DoubleNear(0.8, 0.03))));
  const Numbers& w = result.weights.at("w").values;
  EXPECT_THAT(w, Each(AnyOf(0, DoubleNear(-1 / keep, 1e-5))));
  EXPECT_NEAR(Spread(w).first, -1, 0.065);
}

TEST_P(Callbacks, PerturbWeightsReachesEveryColumn) {
  const Numbers w = FinalWeights(Trained(R"(layer { name: "x" constant { num_neurons: 100 } }
      layer { parents: "x" weights: "w" fully_connected { num_neurons: 40 } } weights { name: "w" }
      callback { perturb_weights { output_name: "w" perturb_probability: 0.5 scale: 2 lower: -2 upper: 100 } })",
                                         "sgd {}"));
  EXPECT_NEAR(std::ranges::count(w, 0), 2000, 130);
  EXPECT_NEAR(std::ranges::count(w, -2), 2000 * 0.1587, 70);  // Those more than a deviation below the mean.
  EXPECT_EQ(std::ranges::min(w), -2);
}

TEST_P(Callbacks, BadSettingsAreErrorsAtTheirLine) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"poly_learning_rate { power: 1 }", "needs num_epochs or max_iter"},
      {"linear_growth_learning_rate { target: 1 }", "num_epochs in CallbackLinearGrowthLearningRate must be 1 or more"},
      {"set_weights_value { weights: 'ww' }", "did you mean \"w\"?"},
      {"replace_weights { source_layers: 'w link' destination_layers: 'w' }",
       "2 source layers, but 1 destination layer"},
      {"replace_weights { source_layers: 'link' destination_layers: 'w' }", "1 weights object to replace"},
      {"alternate_updates { layers_1: 'lnik' iters_1: 1 }", "did you mean \"link\"?"},
      {"alternate_updates { layers_1: 'w' }", "not both 0"},
      {"perturb_adam { weights: 'w' }", "have no Adam optimizer"},
      {"mixup { layers: 'link' }", "alpha in CallbackMixup must be finite and above 0"},
      {"dump_outputs { format: 'hdf5' }", "the format \"hdf5\" is not supported"},
      {"save_images { layers: 'w' }", "layer \"w\" gives [2]"},
      {"confusion_matrix { prediction: 'w' label: 'loss' }", "two one-hot layers of one size"},
      {"dump_weights { directory: '/dev/null/x' }", "cannot write into"},
      {"", "the callback has no type"},
  };
  for (const auto& [callback, message] : cases) {
    EXPECT_THAT(ErrorOf([&] { Run(Bowl("sgd {}", "callback { " + callback + " }")); }),
                AllOf(::testing::StartsWith("bowl:1: error: "), HasSubstr(message)));
  }
}

INSTANTIATE_TEST_SUITE_P(Devices, Callbacks, ::testing::ValuesIn(kAllDevices), ::testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::testing
