// NaNs and infinities end a run, are traced to their layer, and replace nothing.

#include <absl/strings/str_cat.h>

#include "runtime/formats/safetensors.h"
#include "tests/support/training.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// The layer "odd", on line 2, takes w, which starts at 2.5 and falls by 1 in each step. An epoch is 2 steps.
Experiment Countdown(const std::string& odd, const std::string& extra = "") {
  return Experiment::FromText(absl::StrCat("model { ", extra, "\nlayer { name: 'odd' parents: 'still' ", odd, R"( }
      layer { name: "w" weights: "w" weights_layer { dims: 1 } } layer { name: "still" parents: "w" stop_gradient {} }
      layer { name: "later" parents: "odd" identity {} }
      weights { name: "w" initializer { constant_initializer { value: 2.5 } } } num_epochs: 9
      objective_function { layer_term { layer: "w" } layer_term { layer: "later" } } }
    data_reader { reader { name: "synthetic" role: "train" num_samples: 2 synth_dimensions: "1" num_labels: 2
                           fraction_of_data_to_use: 1 } }
    trainer { mini_batch_size: 1 } optimizer { sgd { learn_rate: 1 } })"),
                              "countdown");
}

class Health : public TrainingTest {
  WorkingFolder folder_;
};

TEST_P(Health, ANanIsTracedToItsStepAndLayer) {
  EXPECT_THAT(ErrorOf([&] { Run(Countdown(Operator("Log"))); }),
              AllOf(HasSubstr("countdown:2: error: training step 3, in epoch 1, is not finite"),
                    HasSubstr("\"odd\" gives a NaN")));
}

TEST_P(Health, NoCheckpointIsTakenAfterIt) {
  const std::string saving = "callback { checkpoint { checkpoint_dir: 'saved' checkpoint_steps: 1 keep: 1 } }";
  EXPECT_THAT(ErrorOf([&] { Run(Countdown(Operator("Log"), saving)); }), HasSubstr("is not finite"));
  const std::filesystem::path kept = "saved/trainer0/" + Listing("saved/trainer0").back();
  EXPECT_THAT(runtime::SafetensorsFile(kept / "weights.safetensors").Read("w")->values, ElementsAre(-0.5));
}

// The root of 0 is finite, and its slope is not.
TEST_P(Health, AGradientCountsUnderEveryOptimizer) {
  for (const char* optimizer : {"sgd { learn_rate: 0.1 }", "adam { learn_rate: 0.1 }", "adagrad { learn_rate: 0.1 }",
                                "rmsprop { learn_rate: 0.1 }", "hypergradient_adam { init_learning_rate: 0.1 }"}) {
    const Experiment experiment = With(Bowl(optimizer, "", Operator("Sqrt")),
                                       {"model.weights[0].initializer={ value_initializer { values: [4, 0] } }"});
    EXPECT_THAT(ErrorOf([&] { Run(experiment); }),
                AllOf(HasSubstr("training step 0"), HasSubstr("\"link\" has a NaN in the gradient of its input")))
        << optimizer;
  }
}

TEST_P(Health, AnInfinityThatTheObjectiveDoesNotSeeIsNoError) {
  const std::string masked = R"(layer { name: "mask" constant { value: -inf num_neurons: 2 } }
                                layer { name: "hidden" parents: ["w", "mask"] sum {} }
                                layer { name: "shown" parents: "hidden" relu {} })";
  const Experiment experiment =
      With(Bowl("sgd { learn_rate: 0.25 }", masked),
           {"model.objective_function={ layer_term { layer: 'loss' } layer_term { layer: 'shown' } }"});
  EXPECT_THAT(FinalWeights(experiment), ArrayNear(std::vector{0.75, -1.0}, 1e-6));
}

TEST_P(Health, AFailedTestOrLastValidationHandsOverTheWeights) {
  // After three steps w is -0.5, which only the test sees.
  const std::string reader =
      "name: 'synthetic' num_samples: 3 synth_dimensions: '1' num_labels: 2 fraction_of_data_to_use: 1 }";
  for (const char* role : {"test", "validate"}) {
    const std::string readers =
        absl::StrCat("data_reader={ reader { role: 'train' ", reader, " reader { role: '", role, "' ", reader, " }");
    try {
      Run(With(Countdown(Operator("Log")), {"model.num_epochs=1", readers}));
      ADD_FAILURE() << role << " has passed";
    } catch (const ErrorAfterTraining& error) {
      EXPECT_THAT(error.what(), HasSubstr("step 0 is not finite"));
      EXPECT_THAT(error.result().weights.at("w").values, ElementsAre(-0.5));
    }
  }
}

TEST_P(Health, ASessionKeepsItsWeightsAndGoesOn) {
  const Experiment experiment = Experiment::FromText(R"(optimizer { sgd { learn_rate: 1 momentum: 0.5 } } model {
    layer { name: "x" input { data_field: "samples" } } weights { name: "w" }
    layer { name: "y" parents: "x" weights: "w" fully_connected { num_neurons: 1 } }
    objective_function { layer_term { layer: "y" } } })");
  Session session(experiment, {.samples = {{1}}}, {.device = GetParam()});
  const auto step = [&](float x) { session.Step(Mode::kTraining, {.size = 1, .samples = std::array{x}}); };
  step(2);
  EXPECT_THAT(ErrorOf([&] { step(NAN), session.FinishPass(Mode::kTraining); }),
              AllOf(HasSubstr("training step 1 is not finite"), HasSubstr("\"x\" gives a NaN")));
  EXPECT_THAT(session.weights("w").values, ElementsAre(-2));
  step(4);
  EXPECT_THAT(session.weights("w").values, ElementsAre(-2 - (0.5 * 2 + 4)));
}

INSTANTIATE_TEST_SUITE_P(Devices, Health, ::testing::ValuesIn(kAllDevices), ::testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::testing
