// What a program does with its own data and a trained model.

#include "weft/predictor.h"

#include <atomic>

#include "tests/support/training.h"

namespace weft::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::HasSubstr;

Experiment LineFit(const std::string& more = "") {
  return Experiment::FromText(R"(trainer { mini_batch_size: 8 } optimizer { sgd { learn_rate: 0.25 } }
    data_reader { reader { name: "line" role: "train" fraction_of_data_to_use: 1
                           standardize_features: true standardize_responses: true } }
    model { num_epochs: 20 objective_function { layer_term { layer: "loss" } } weights { name: "w" }
      layer { name: "x" input { data_field: "samples" } } layer { name: "t" input { data_field: "responses" } }
      layer { name: "y" parents: "x" weights: "w" fully_connected { num_neurons: 1 } }
      layer { name: "loss" parents: ["y", "t"] mean_squared_error {} } )" +
                                  more + " }",
                              "line");
}

Experiment PlainLineFit(const std::string& more = "") { return With(LineFit(more), {"data_reader={}"}); }

// y = 3x - 50, for x from 100.
struct LineSource final : DataSource {
  int64_t size() const override { return 16; }
  DataDims dims() const override { return {.samples = {{1}}, .responses = {{1}}}; }
  void Read(int64_t index, const SampleBuffers& into) const override {
    if (++reads == failing_read) throw std::runtime_error("the disk is gone");
    const auto x = static_cast<float>(100 + index * 5 % 16);
    std::ranges::fill(into.samples, x);
    std::ranges::fill(into.responses, 3 * x - 50);
  }

  mutable std::atomic<int> reads = 0;
  int failing_read = 0;
};

class PredictorTest : public DeviceTest {
 protected:
  static const DataDims kLineDims;
  static WeightsSet Slope(double value) { return {{{"w", {{1, 1}, {value}}}}}; }
};
const DataDims PredictorTest::kLineDims = {.samples = {{1}}, .responses = {{1}}};

TEST_P(PredictorTest, TakesRawInputAfterTrainingOnASource) {
  const TrainingResult result =
      Train(LineFit(), {.device = GetParam(), .sources = {{"line", std::make_shared<LineSource>()}}}, kQuiet);
  const ScratchFolder folder;
  result.weights_set().Save(folder / "w.safetensors");
  Predictor predictor(LineFit(), WeightsSet::Load(folder / "w.safetensors"),
                      {.max_batch_size = 20, .device = GetParam()});
  EXPECT_EQ(predictor.outputs().at(0).layer, "y");
  for (const int64_t count : {20, 1, 2, 4, 0}) {
    std::vector<float> x(count), y(count);
    for (int64_t i = 0; i < count; ++i) x[i] = static_cast<float>(90 + count + i);
    predictor.Predict({count, x}, {y});
    for (int64_t i = 0; i < count; ++i) EXPECT_NEAR(y[i], 3 * x[i] - 50, 1e-2);
  }
}

TEST_P(PredictorTest, ASessionTakesOverTheStatisticsAndHandsThemOn) {
  const WeightsSet trained =
      Train(LineFit(), {.device = GetParam(), .sources = {{"line", std::make_shared<LineSource>()}}}, kQuiet)
          .weights_set();
  Session session(LineFit(), kLineDims, {.device = GetParam()});
  session.LoadWeights(trained);
  session.Step(Mode::kTraining, {.size = 1, .samples = std::array{110.0F}, .responses = std::array{280.0F}});
  EXPECT_NEAR(session.FinishPass(Mode::kTraining).objective, 0, 1e-6);
  std::vector<float> y(1);
  Predictor(LineFit(), session.all_weights(), {.device = GetParam()}).Predict({1, std::array{120.0F}}, {y});
  EXPECT_NEAR(y[0], 310, 1e-2);
}

TEST_P(PredictorTest, KeepsTheDigitsOfDoubles) {
  static constexpr double kStart = 1.7e9;
  struct Clock final : DataSource {
    int64_t size() const override { return 16; }
    DataDims dims() const override { return kLineDims; }
    bool has_doubles() const override { return true; }
    void Read(int64_t index, const SampleBuffers& into) const override {
      std::ranges::fill(into.wide_samples, kStart + static_cast<double>(index * 5 % 16));
      std::ranges::fill(into.wide_responses, -kStart - static_cast<double>(index * 5 % 16));
    }
  };
  const TrainingResult result =
      Train(LineFit(), {.device = GetParam(), .sources = {{"line", std::make_shared<Clock>()}}}, kQuiet);
  Predictor predictor(LineFit(), result.weights_set(), {.prediction = {.in_double = true}, .device = GetParam()});
  std::vector<double> y(1);
  predictor.PredictInDouble({1, std::array{kStart + 3}}, {y});
  EXPECT_NEAR(y[0], -kStart - 3, 1e-3);
}

TEST_P(PredictorTest, ASourcesExceptionEndsTheTraining) {
  const auto source = std::make_shared<LineSource>();
  source->failing_read = 50;
  EXPECT_THAT([&] { Train(LineFit(), {.device = GetParam(), .sources = {{"line", source}}}, kQuiet); },
              ::testing::ThrowsMessage<std::exception>(HasSubstr("the disk is gone")));
}

TEST_P(PredictorTest, GivesSeveralLayersAndTakesNewWeights) {
  Predictor predictor(PlainLineFit(R"(layer { name: "square" parents: "y" l2_norm2 {} })"), Slope(2),
                      {.prediction = {{"square", "y"}, kLineDims}, .device = GetParam()});
  std::vector<float> square(1), y(1);
  const std::vector<float> x = {3};
  predictor.Predict({1, x}, {square, y});
  EXPECT_THAT((std::vector{square[0], y[0]}), ElementsAre(FloatNear(36, 1e-5), FloatNear(6, 1e-6)));
  predictor.set_weights(Slope(-1));
  predictor.Predict({1, x}, {square, y});
  EXPECT_EQ(y[0], -3);

  EXPECT_THAT(ErrorOf([&] { predictor.Predict({2, x}, {square, y}); }), HasSubstr("max_batch_size is 1"));
  EXPECT_THAT(ErrorOf([&] { predictor.Predict({1, x}, {y}); }), HasSubstr("2 outputs, but 1 buffer"));
  EXPECT_THAT(ErrorOf([&] { predictor.Predict({1, {}}, {square, y}); }), HasSubstr("needs 1 values for its samples"));
  EXPECT_THAT(ErrorOf([&] { predictor.set_weights({}); }), HasSubstr("the weights \"w\" were not given"));
}

TEST_P(PredictorTest, RefusesWhatDependsOnTheOtherSamples) {
  const Experiment summing = PlainLineFit(R"(layer { name: "all" parents: "y" batchwise_reduce_sum {} })");
  EXPECT_THAT(
      ErrorOf([&] { Predictor(summing, Slope(1), {.prediction = {{"all"}, kLineDims}, .device = GetParam()}); }),
      HasSubstr("error: BatchwiseReduceSum \"all\" works across the samples"));
  EXPECT_THAT(ErrorOf([&] { Predictor(PlainLineFit(), Slope(1)); }),
              HasSubstr("do not say what dims the samples have"));
}

TEST_P(PredictorTest, RefusesWeightsThatHaveLostTheirStatistics) {
  EXPECT_THAT(ErrorOf([&] { Predictor(LineFit(), Slope(1), {.prediction = {.data = kLineDims}}); }),
              HasSubstr("no weights with those statistics"));
}

TEST_P(PredictorTest, NansAreNeitherSavedNorSet) {
  const ScratchFolder folder;
  EXPECT_THAT(ErrorOf([&] { Slope(NAN).Save(folder / "w"); }), HasSubstr("has a NaN"));
  Session session(LineFit(), kLineDims, {.device = GetParam()});
  EXPECT_THAT(ErrorOf([&] { session.set_weights("w", Slope(NAN).tensors.at("w")); }), HasSubstr("has a NaN"));
}

TEST_P(PredictorTest, ASessionReportsWhatItLoads) {
  Session session(LineFit(), kLineDims, {.device = GetParam()});
  const WeightsSet published = {{{"net.w", {{1, 1}, {7}}}, {"net.v", {{2}, {1, 2}}}, {"count", {{}, {3}}}}};
  const LoadReport report = session.LoadWeights(published.Renamed({{"net."}, {.from = "count", .skip = true}}));
  EXPECT_THAT(report.loaded, ElementsAre("w"));
  EXPECT_THAT(report.unused, ElementsAre("v"));
  EXPECT_THAT(session.LoadWeights(published.Renamed({{"net.v", "w"}})).wrong_shape, ElementsAre("w"));
  EXPECT_THAT(session.LoadWeights(published).missing, ElementsAre("w"));
  EXPECT_THAT(session.all_weights().tensors.at("w").values, ElementsAre(7));
  EXPECT_THAT(ErrorOf([&] { published.Renamed({{".v", ".w"}}); }), HasSubstr("which another tensor has"));
}

INSTANTIATE_TEST_SUITE_P(Devices, PredictorTest, ::testing::ValuesIn(kAllDevices), ::testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::testing
