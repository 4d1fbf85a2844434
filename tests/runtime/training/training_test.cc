#include "tests/support/training.h"

#include <absl/strings/str_cat.h>

#include <numeric>
#include <sstream>
#include <valarray>

#include "runtime/comm/cores.h"
#include "tests/support/experiments.h"

namespace weft::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Numbers = std::vector<double>;

class Training : public TrainingTest {};

// Two steps of `rule(w, g, t)` on each entry, with fresh state for each.
Numbers TwoSteps(const auto& rule) {
  Numbers weights = {3, -4};
  for (double& w : weights) {
    auto step = rule;
    for (const int t : {1, 2}) w = step(w, 2 * w, t);
  }
  return weights;
}

// The two entries share one rate.
Numbers HypergradientSteps() {
  std::valarray<double> w = {3, -4}, m(2), v(2), u(2);
  double rate = 0.5;
  for (const int t : {1, 2}) {
    const std::valarray<double> g = 2 * w;
    rate += 0.01 * (g * u).sum();
    m = 0.5 * m + 0.5 * (g + 1);
    v = 0.75 * v + 0.25 * (g + 1) * (g + 1);
    u = std::sqrt(1 - std::pow(0.75, t)) / (1 - std::pow(0.5, t)) * m / (std::sqrt(v) + 1);
    w -= rate * u;
  }
  return {w[0], w[1]};
}

TEST_P(Training, OptimizersFollowTheirFormulas) {
  const std::vector<std::pair<std::string, Numbers>> cases = {
      {"sgd { learn_rate: 0.25 }", {0.75, -1}},
      {"sgd { learn_rate: 0.25 momentum: 0.5 }", {0, 0}},
      {"sgd { learn_rate: 0.25 momentum: 0.5 nesterov: true }", {-0.1875, 0.25}},
      {"no_optimizer {}", {3, -4}},
      {"adagrad { learn_rate: 0.5 eps: 1 }",
       TwoSteps([c = 0.0](double w, double g, int) mutable { return w - 0.5 * g / (std::sqrt(c += g * g) + 1); })},
      {"rmsprop { learn_rate: 0.5 decay_rate: 0.75 eps: 1 }", TwoSteps([c = 0.0](double w, double g, int) mutable {
         return w - 0.5 * g / (std::sqrt(c = 0.75 * c + 0.25 * g * g) + 1);
       })},
      {"adam { learn_rate: 0.5 beta1: 0.5 beta2: 0.75 eps: 1 adamw_weight_decay: 0.1 }",
       TwoSteps([m = 0.0, v = 0.0](double w, double g, int t) mutable {
         m = 0.5 * m + 0.5 * g;
         v = 0.75 * v + 0.25 * g * g;
         return w - 0.5 * std::sqrt(1 - std::pow(0.75, t)) / (1 - std::pow(0.5, t)) * m / (std::sqrt(v) + 1) - 0.05 * w;
       })},
      {"hypergradient_adam { init_learning_rate: 0.5 hyper_learning_rate: 0.01 beta1: 0.5 beta2: 0.75 eps: 1 }",
       HypergradientSteps()},
  };
  for (const auto& [optimizer, want] : cases)
    EXPECT_THAT(FinalWeights(Bowl(optimizer)), ArrayNearAtScale(want, 1e-6, 1)) << optimizer;
}

TEST_P(Training, OptimizersTakeTheUsualValuesOfWhatCannotBeZero) {
  const auto adam = [](double beta1, double beta2) {
    return TwoSteps([=, m = 0.0, v = 0.0](double w, double g, int t) mutable {
      m = beta1 * m + (1 - beta1) * g;
      v = beta2 * v + (1 - beta2) * g * g;
      return w - m / (1 - std::pow(beta1, t)) / std::sqrt(v / (1 - std::pow(beta2, t)));
    });
  };
  EXPECT_THAT(FinalWeights(Bowl("adam { learn_rate: 1 }")), ArrayNear(adam(0.9, 0.999), 1e-5));
  EXPECT_THAT(FinalWeights(Bowl("adam { learn_rate: 1 beta1: 0.5 }")), ArrayNear(adam(0.5, 0.999), 1e-5));
  EXPECT_THAT(FinalWeights(Bowl("adam { learn_rate: 1 beta2: 0.9 }")), ArrayNear(adam(0, 0.9), 1e-5));
  // The gradient at -4 is 0, which an epsilon of 0 would turn into NaN.
  for (const char* optimizer : {"adam { learn_rate: 1 }", "adagrad { learn_rate: 1 }", "rmsprop { learn_rate: 1 }"})
    EXPECT_EQ(FinalWeights(Bowl(optimizer, "", "relu {}"))[1], -4) << optimizer;
}

TEST_P(Training, FrozenWeightsAndOwnOptimizers) {
  const Experiment bowl = Bowl("sgd { learn_rate: 0.25 }");
  EXPECT_THAT(FinalWeights(With(bowl, {"model.layer[0].freeze=true"})), ElementsAre(3, -4));
  EXPECT_THAT(FinalWeights(With(bowl, {"model.weights[0].optimizer.sgd.learn_rate=0.375"})),
              ArrayNear(Numbers{0.1875, -0.25}, 1e-6));
}

TEST_P(Training, ClipsBeforeAddingTheL2Gradient) {
  // The gradient (6, -8) is clipped to (3, -4); the term adds 0.5 w.
  const Experiment experiment =
      With(Bowl("sgd { learn_rate: 0.5 }", "callback { clip_gradient_norm { value: 5 } }"),
           {"model.num_epochs=1", "model.objective_function.l2_weight_regularization={ scale_factor: 0.5 }"});
  const TrainingResult result = Run(experiment);
  EXPECT_THAT(result.weights.at("w").values, ArrayNear(Numbers{0.75, -1}, 1e-6));
  EXPECT_NEAR(result.training[0].objective, 25 + 0.25 * 25, 1e-5);
  EXPECT_NEAR(result.test->objective, 1.25 * 1.5625, 1e-5);
}

TEST_P(Training, ClipsAGradientWhoseSquareOverflows) {
  const Experiment steep = With(Bowl("sgd { learn_rate: 0.5 }", "callback { clip_gradient_norm { value: 5 } }"),
                                {"model.num_epochs=1", "model.objective_function.layer_term[0].scale_factor=1e25"});
  EXPECT_THAT(FinalWeights(steep), ArrayNear(Numbers{1.5, -2}, 1e-6));
}

TEST_P(Training, AnOptimizerSeesSubnormalMoments) {
  // The squared gradients are near 1e-40, and with no epsilon a step is still the learning rate.
  const Experiment flat = With(Bowl("adam { learn_rate: 0.5 beta2: 1e-30 eps: 1e-30 }"),
                               {"model.objective_function.layer_term[0].scale_factor=2e-21"});
  EXPECT_THAT(FinalWeights(flat), ArrayNear(Numbers{2, -3}, 1e-4));
}

TEST_P(Training, LogsLikeLbannAndFollowsTheSchedule) {
  const std::string log =
      Run(Bowl("sgd { learn_rate: 0.25 }",
               "callback { print {} } callback { step_learning_rate { step: 1 amt: 0.5 } } callback { timer {} }"))
          .log;
  const std::string rule(92, '-');
  EXPECT_THAT(log, ::testing::StartsWith(rule + R"(
[0] Epoch : stats formated [tr/v/te/to] iter/epoch = [1/0/2/0]
            Global MB = [   5/   0/   5/   0]  Global last MB = [   5/   0/   2/   0]
)" + rule + R"(
model0 (instance 0) training epoch 0 objective function : 25
model0 (instance 0) training epoch 0 loss : 2500%
Model 0: changing global learning rate to 0.125 at epoch 1
model0 (instance 0) training epoch 0 run time : )"));
  EXPECT_THAT(log, HasSubstr("model0 (instance 0) test objective function : 3.5156"));  // 25 * (0.5 * 0.75)^2
  EXPECT_THAT(log,
              ContainsRegex("epoch 1 mini-batch time statistics : .*s mean, .*s median, .*s max, .*s min, N/A stdev"));
}

TEST_P(Training, CheckMetricFailsOrWarnsInItsModesOnly) {
  const auto with_check = [](const std::string& settings) {
    return Bowl("sgd {}", "callback { check_metric { metric: 'loss' upper_bound: 2499 " + settings + " } }");
  };
  EXPECT_EQ(ErrorOf([&] { Run(with_check("error_on_failure: true execution_modes: 'test'")); }),
            "bowl:1: error: check_metric failed: the test metric \"loss\" is 2500, outside [0, 2499]");
  EXPECT_EQ(ErrorOf([&] { Run(with_check("error_on_failure: true execution_modes: 'validate'")); }), "no error");
  EXPECT_THAT(Run(with_check("")).warnings, HasSubstr("bowl:1: warning: check_metric failed: the training metric"));
}

TEST_P(Training, CheckGradientsPassesARightGradientAndFailsAWrongOne) {
  const std::string check = "callback { check_gradients { error_on_failure: true } }";
  EXPECT_THAT(FinalWeights(Bowl("sgd {}", check, Operator("Tanh"))), ElementsAre(3, -4));
  // This layer passes its value on and claims a gradient of zero.
  EXPECT_THAT(ErrorOf([&] { Run(Bowl("sgd {}", check, "stop_gradient {}")); }),
              HasSubstr("check_gradients failed for 2 of the 2 entries of weights \"w\": entry 0 has the gradient 0, "
                        "and differences give "));
}

TEST_P(Training, ATrainingAlgorithmReplacesNumEpochs) {
  const auto until = [](const std::string& criterion) {
    return Run(With(Bowl("sgd { learn_rate: 0.25 }"), {"trainer.mini_batch_size=3",
                                                       "trainer.training_algorithm={ parameters { "
                                                       "[type.googleapis.com/lbann_data.SGD] { stopping_criteria { " +
                                                           criterion + " } } } }"}));
  };
  EXPECT_THAT(until("max_epochs: 1").weights.at("w").values, ElementsAre(0.75, -1));
  const TrainingResult cut_short = until("max_batches: 3");
  EXPECT_THAT(cut_short.weights.at("w").values, ElementsAre(0.375, -0.5));
  EXPECT_EQ(cut_short.training.size(), 2);
  EXPECT_THAT(until("max_seconds: 0").weights.at("w").values, ElementsAre(3, -4));
}

TEST_P(Training, ARerunIsBitIdenticalAndTheSeedMatters) {
  const Experiment experiment = Experiment::FromText(R"(
    model { num_epochs: 2
      layer { name: "x" input { data_field: "samples" } }
      layer { name: "t" input { data_field: "labels" } }
      layer { name: "c" parents: "x" convolution { num_dims: 2 out_channels: 8 kernel_size: 3 } }
      layer { name: "d" parents: "c" dropout { keep_prob: 0.5 } }
      layer { name: "f" parents: "d" fully_connected { num_neurons: 3 } }
      layer { name: "p" parents: "f" softmax {} }
      layer { name: "loss" parents: ["p", "t"] cross_entropy {} }
      objective_function { layer_term { layer: "loss" } } }
    data_reader { reader { name: "synthetic" role: "train" num_samples: 200 synth_dimensions: "2 16 16" num_labels: 3
                           shuffle: true validation_fraction: 0.1 fraction_of_data_to_use: 1 } }
    trainer { mini_batch_size: 64 } optimizer { sgd { learn_rate: 0.01 } })");
  const TrainingResult first = Run(experiment);
  EXPECT_EQ(first.validation.size(), 2);
  EXPECT_FALSE(first.test.has_value());
  EXPECT_THAT(first.weights.at("f_linearity_weights").dims, ElementsAre(3, 8 * 14 * 14));
  EXPECT_EQ(Run(experiment).weights.at("c_kernel").values, first.weights.at("c_kernel").values);
  EXPECT_NE(Run(With(experiment, {"trainer.random_seed=7"})).weights.at("c_kernel").values,
            first.weights.at("c_kernel").values);
}

Experiment Line(const std::string& initializer, int outputs = 2) {
  return Experiment::FromText(absl::StrCat(R"(model {
      layer { name: "x" input { data_field: "samples" } }
      layer { name: "y" parents: "x" weights: "w" fully_connected { num_neurons: )",
                                           outputs, R"( } }
      weights { name: "w" initializer { )",
                                           initializer, R"( } }
      objective_function { layer_term { layer: "y" scale_factor: 2 } } }
    optimizer { sgd { learn_rate: 1 } })"));
}

TEST_P(Training, ASessionStepsOnTheCallersBatches) {
  Session session(Line(""), {.samples = {{3}}}, {.device = GetParam()});
  session.set_weights("w", {{2, 3}, {1, 0, 0, 0, 10, 0}});
  session.set_learning_rate(0.5);
  const std::vector<float> samples = {1, 2, 3, 3, 4, 5};
  session.Step(Mode::kTest, {2, samples});
  session.Step(Mode::kTest, {1, std::span(samples).first(3)});
  EXPECT_NEAR(session.FinishPass(Mode::kTest).objective, 2 * (21 + 43 + 21) / 3.0, 1e-6);
  session.Step(Mode::kTraining, {2, samples});
  EXPECT_THAT(session.weights("w").values, ElementsAre(-1, -3, -4, -2, 7, -4));
  EXPECT_THAT(ErrorOf([&] { session.Step(Mode::kTraining, {3, samples}); }),
              HasSubstr("needs samples of shape [3,3], but got 6 values"));
  EXPECT_THAT(ErrorOf([&] { session.set_weights("w", {{3, 2}, Numbers(6)}); }), HasSubstr("have the shape [2,3]"));
}

INSTANTIATE_TEST_SUITE_P(Devices, Training, ::testing::ValuesIn(kAllDevices), ::testing::PrintToStringParamName());

Tensor InitialWeights(const std::string& initializer, int inputs, int outputs) {
  return Session(Line(initializer, outputs), {.samples = {{inputs}}}, {.device = Device::kReference}).weights("w");
}

TEST(Initializers, HaveTheirMeanVarianceAndRange) {
  struct Case {
    std::string initializer;
    double mean, variance;
    bool is_uniform;
  };
  const std::vector<Case> cases = {
      {"uniform_initializer {}", 0.5, 1. / 12, true},
      {"uniform_initializer { min: -3 max: -1 }", -2, 1. / 3, true},
      {"normal_initializer {}", 0, 1, false},
      {"normal_initializer { mean: 5 standard_deviation: 2 }", 5, 4, false},
      {"glorot_normal_initializer {}", 0, 2. / 500, false},
      {"glorot_uniform_initializer {}", 0, 2. / 500, true},
      {"he_normal_initializer {}", 0, 2. / 400, false},
      {"he_uniform_initializer {}", 0, 2. / 400, true},
      {"lecun_normal_initializer {}", 0, 1. / 400, false},
      {"lecun_uniform_initializer {}", 0, 1. / 400, true},
      {"kaiming_uniform_initializer { negative_slope: 2 }", 0, 0.4 / 400, true},
      {"xavier_uniform_initializer {}", 0, 2. / 500, true},
      {"xavier_uniform_initializer { gain: 3 }", 0, 18. / 500, true},
  };
  for (const auto& [initializer, mean, variance, is_uniform] : cases) {
    SCOPED_TRACE(initializer);
    Numbers z = InitialWeights(initializer, 400, 100).values;
    for (double& value : z) value = (value - mean) / std::sqrt(variance);
    EXPECT_NEAR(std::reduce(z.begin(), z.end()) / 40000, 0, 0.02);
    EXPECT_NEAR(std::inner_product(z.begin(), z.end(), z.begin(), 0.0) / 40000, 1, 0.03);
    EXPECT_EQ(std::ranges::max(z) <= std::sqrt(3.0), is_uniform);
  }
}

TEST(Initializers, UnitRowsHaveLengthOne) {
  const Numbers w = InitialWeights("unit_rows_initializer {}", 4, 50).values;
  for (auto row = w.begin(); row != w.end(); row += 4) EXPECT_NEAR(std::inner_product(row, row + 4, row, 0.0), 1, 1e-6);
  EXPECT_LT(std::ranges::min(w), -0.5);
}

TEST(Initializers, ABiasTakesTheFanInOfItsLayer) {
  const auto bias = [](const std::string& weights) {
    const Experiment experiment = Experiment::FromText(
        "model { layer { name: 'x' input { data_field: 'samples' } } weights { name: 'w' }"
        "layer { parents: 'x' weights: " +
        weights +
        " fully_connected { num_neurons: 4000 has_bias: true } }"
        "weights { name: 'b' initializer { bias_uniform_initializer {} } } }");
    return Session(experiment, {.samples = {{25}}}, {.device = Device::kReference}).weights("b").values;
  };
  const auto [least, most] = std::ranges::minmax(bias("['w', 'b']"));
  EXPECT_THAT((Numbers{least, most}), ArrayNear(Numbers{-0.2, 0.2}, 1e-3));
  EXPECT_THAT(ErrorOf([&] { bias("['b', 'w']"); }), HasSubstr("follow no matrix or kernel"));
}

TEST(Initializers, ValuesAreColumnMajorAndArraysAreNot) {
  const ScratchFolder folder;
  const std::string from_file = "numpy_initializer { file: '" + folder.WriteNpy("w.npy", 2, {1, 2, 3, 4, 5, 6}) + "' }";
  EXPECT_THAT(InitialWeights(from_file, 3, 2).values, ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(InitialWeights("value_initializer { values: [1, 2, 3, 4, 5, 6] }", 3, 2).values,
              ElementsAre(1, 3, 5, 2, 4, 6));
  EXPECT_THAT(InitialWeights("constant_initializer { value: 7 }", 1, 2).values, ElementsAre(7, 7));
  EXPECT_THAT(ErrorOf([&] { InitialWeights(from_file, 2, 3); }),
              HasSubstr("have the shape [3,2], but were given 6 values of shape [2,3]"));
}

TEST(Settings, BadOrUnsupportedOnesAreRefusedBeforeTheFirstStep) {
  const std::vector<std::pair<Experiment, std::string>> cases = {
      {Bowl("sgd {}", "callback { custom_learning_rate {} }"),
       "bowl:1: error: the callback custom_learning_rate is not supported"},
      {Bowl("sgd {}", "callback { checkpoint { checkpoint_steps: -1 } }"), "bowl:1: error: checkpoint_steps"},
      {Bowl("sgd {}", "callback { checkpoint {} } callback { checkpoint {} }"), "two checkpoint callbacks"},
      {Bowl("sgd {}", "callback { checkpoint { checkpoint_dir: '/dev/null/x' checkpoint_epochs: 1 } }"),
       "bowl:1: error: cannot write into \"/dev/null/x/trainer0\""},
      {Bowl("sgd {}", "callback { load_model { dirs: '/dev/null/x' } }"), "bowl:1: error: there is no directory"},
      {Bowl("sgd {}", "callback { save_topk_models { dir: 'x' metric: 'loss' } }"), "k must be 1 or more"},
      {Bowl("sgd {}", "callback { check_metric { metric: 'los' } }"), "did you mean \"loss\"?"},
      {Bowl("sgd {}", "callback { check_gradients { execution_modes: 'tets' } }"), "did you mean \"test\"?"},
      {Bowl("sgd {}", "callback { step_learning_rate { step: 1 amt: 2 weights: 'ww' } }"),
       "no layer uses weights named \"ww\""},
      {Bowl("sgd {}", "callback { clip_gradient_norm {} }"), "needs a positive value"},

      {Bowl("sgd { learn_rate: nan }"), "learn_rate in SGD must be a finite number, but it is nan"},
      {Bowl("rmsprop { decay_rate: 7 }"), "decay_rate in RMSprop must be from 0 to 1, but it is 7"},
      {Bowl("adam { beta2: 1 }"), "beta2 in Adam must be from 0 to below 1"},
      {With(Bowl("sgd {}"), {"model.weights[0].initializer={ uniform_initializer { min: 1 } }"}), "at least min"},
      {With(Bowl("sgd {}"),
            {"trainer.training_algorithm={ parameters { [type.googleapis.com/lbann_data.Model] {} } }"}),
       "the training algorithm Model is not supported"},
      {With(Bowl("sgd {}"), {"trainer.mini_batch_size=0"}),
       "--set trainer.mini_batch_size=0: error: the trainer needs a positive"},
  };
  for (const auto& [experiment, message] : cases) {
    EXPECT_THAT(ErrorOf([&] { Train(experiment, {.device = Device::kCpu}, kQuiet); }), HasSubstr(message));
  }
}

TEST(ProgressBar, ShowsTheStepAndErasesItself) {
  std::ostringstream terminal;
  Train(Bowl("sgd {}"), {.device = Device::kCpu}, {nullptr, nullptr, &terminal});
  EXPECT_THAT(terminal.str(),
              ::testing::AllOf(HasSubstr("test [############            ] 1/2, "), ::testing::EndsWith("\r\x1b[K")));
}

TEST(Cores, AreSharedAmongTheRanksThatMayUseThem) {
  const std::vector<bool> all(6, true), low = {true, true, true}, high = {false, false, false, true, true, true};
  EXPECT_EQ(runtime::ShareOfCores(all, {all}), 6);
  EXPECT_EQ(runtime::ShareOfCores(all, {all, all, all}), 2);
  EXPECT_EQ(runtime::ShareOfCores(high, {low, high}), 3);
  EXPECT_EQ(runtime::ShareOfCores(low, {low, low, low, low}), 1);
}

}  // namespace
}  // namespace weft::testing
