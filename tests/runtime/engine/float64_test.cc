#include <gmock/gmock.h>

#include <cmath>

#include "tests/support/training.h"
#include "weft/predictor.h"

namespace weft::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// No float holds any of these.
constexpr double kTiny = 1e-12, kSample = 1 + kTiny, kLabel = 0.5 + kTiny, kResponse = 0.1, kStart = 0.3, kRate = 0.1;

// The loss is label * (w * sample - response)^2. Some parts state the type FLOAT, as LBANN's front end does.
Experiment WeightedLine(const std::string& datatype = "DOUBLE") {
  return Experiment::FromText(R"(
    model {
      num_epochs: 1 datatype: )" +
                              datatype + R"(
      weights { name: "w" datatype: FLOAT initializer { constant_initializer { value: 0.3 } } }
      layer { name: "x" input { data_field: "samples" } }
      layer { name: "label" input { data_field: "labels" } }
      layer { name: "response" input { data_field: "responses" } }
      layer { name: "y" parents: "x" weights: "w" datatype: FLOAT fully_connected { num_neurons: 1 } }
      layer { name: "error" parents: ["y", "response"] mean_squared_error {} }
      layer { name: "loss" parents: ["error", "label"] operator_layer { ops {
        input_datatype: FLOAT output_datatype: FLOAT
        parameters { [type.googleapis.com/lbann_data.MultiplyOperator] {} } } } }
      objective_function { layer_term { layer: "loss" } }
    }
    optimizer { sgd { learn_rate: 0.1 } }
    trainer { mini_batch_size: 1 }
    data_reader { reader { name: "line" role: "train" fraction_of_data_to_use: 1 } })");
}

double AfterStep(double w, double sample = kSample) {
  return w - kRate * 2 * kLabel * (w * sample - kResponse) * sample;
}
DataDims LineDims() { return {.samples = {{1}}, .labels = {{1}}, .responses = {{1}}}; }

class OnePoint final : public DataSource {
 public:
  int64_t size() const override { return 1; }
  DataDims dims() const override { return LineDims(); }
  bool has_doubles() const override { return true; }
  bool has_double_labels() const override { return true; }
  void Read(int64_t /*index*/, const SampleBuffers& into) const override {
    std::ranges::fill(into.wide_samples, kSample);
    std::ranges::fill(into.wide_labels, kLabel);
    std::ranges::fill(into.wide_responses, kResponse);
  }
};

class Float64 : public DeviceTest {
 protected:
  static Batch Doubles() {
    return {.size = 1, .wide_samples = {&kSample, 1}, .wide_labels = {&kLabel, 1}, .wide_responses = {&kResponse, 1}};
  }
};

TEST_P(Float64, SourcesAndPredictionsKeepAllDigits) {
  const TrainingResult result =
      Train(WeightedLine(), {.device = GetParam(), .sources = {{"line", std::make_shared<OnePoint>()}}}, kQuiet);
  EXPECT_THAT(result.weights.at("w").values, ElementsAre(DoubleNear(AfterStep(kStart), 1e-15)));
  EXPECT_NEAR(result.training[0].objective, kLabel * std::pow(kStart * kSample - kResponse, 2), 1e-16);

  Predictor predictor(WeightedLine(), result.weights_set(), {.prediction = {.in_double = true}, .device = GetParam()});
  double y = 0;
  predictor.PredictInDouble({.samples = {&kSample, 1}}, {{&y, 1}});
  EXPECT_NEAR(y, AfterStep(kStart) * kSample, 1e-15);
}

TEST_P(Float64, SessionsTakeDoublesOrFloats) {
  Session session(WeightedLine(), LineDims(), {.device = GetParam()});
  Batch batch = Doubles();
  session.Step(Mode::kTraining, batch);
  session.StepOnOwn(Mode::kTraining, {1, {}, {}, {}, {}, batch.wide_samples, batch.wide_labels, batch.wide_responses});
  const float two = 2;
  batch.samples = {&two, 1};
  EXPECT_THAT(ErrorOf([&] { session.Step(Mode::kTraining, batch); }), HasSubstr("both as floats and as doubles"));
  batch.wide_samples = {};
  session.Step(Mode::kTraining, batch);
  EXPECT_THAT(session.weights("w").values, ElementsAre(DoubleNear(AfterStep(AfterStep(AfterStep(kStart)), 2), 1e-15)));
}

TEST(Float32, SessionsRoundDoubles) {
  Session session(WeightedLine("FLOAT"), LineDims(), {.device = Device::kCpu});
  session.Step(Mode::kTraining, {1, {}, {}, {}, {}, {&kSample, 1}, {&kLabel, 1}, {&kResponse, 1}});
  EXPECT_THAT(session.weights("w").values, ElementsAre(DoubleNear(AfterStep(kStart), 1e-7)));
}

TEST(Float64Switch, IsRefusedBesideLowerPrecision) {
  EXPECT_THAT(ErrorOf([] { Session(WeightedLine(), LineDims(), {.precision = Precision::kTf32}); }),
              HasSubstr("the model is float64, so it cannot also run in tf32"));
  const WeightsSet weights = {{{"w", {{1, 1}, {1}}}}};
  EXPECT_THAT(ErrorOf([&] {
                Predictor(WeightedLine(), weights, {.prediction = {.data = LineDims()}, .precision = Precision::kBf16});
              }),
              HasSubstr("cannot also run in bf16"));
}

INSTANTIATE_TEST_SUITE_P(Devices, Float64, ::testing::ValuesIn(kAllDevices), ::testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::testing
