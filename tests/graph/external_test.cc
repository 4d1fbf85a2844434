#include "tests/support/experiments.h"
#include "tests/support/training.h"
#include "weft/weft.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;

constexpr const char* kLink = "external { filename: 'libmine.so' layer_name: 'mine' }";

TrainingResult TrainWith(const Experiment& experiment, const ExternalFunction& function) {
  return Train(DefineExternal(experiment, "mine", function), {.device = Device::kCpu}, kQuiet);
}

TEST(External, IsRefusedByNameUnlessDefined) {
  const Experiment bowl = Bowl("sgd {}", "", kLink);
  TrainWith(bowl, [](const ExternalCall& call) { return call.parents[0]; });
  EXPECT_THAT(ErrorOf([&] { Train(bowl, {.device = Device::kCpu}, kQuiet); }),
              AllOf(StartsWith("bowl:4: error: External \"link\" cannot run: nothing defines \"mine\""),
                    HasSubstr("weft::DefineExternal")));
}

TEST(External, IsBuiltOnceAndTrainsWeightsOfItsOwn) {
  int calls = 0;
  const TrainingResult result = TrainWith(
      With(Bowl("sgd { learn_rate: 0.25 }", "", kLink), {"model.num_epochs=1"}), [&](const ExternalCall& call) {
        ++calls;
        const Layer x = call.parents.at(0);
        return x + WeightsLayer(x.graph(), {.weights = {Weights(x.graph(), {.name = "shift"})}, .hint_layer = x});
      });
  EXPECT_EQ(calls, 1);
  EXPECT_THAT(result.weights.at("w").values, ElementsAre(1.5, -2));
  EXPECT_THAT(result.weights.at("link_shift").values, ElementsAre(-1.5, 2));
}

TEST(External, SharesTheWeightsThatItNames) {
  const TrainingResult result =
      TrainWith(Bowl("sgd {}", "", std::string("weights: 'w' ") + kLink), [](const ExternalCall& call) {
        return call.parents[0] + WeightsLayer(call.parents[0].graph(), {.dims = {2}, .weights = call.weights});
      });
  EXPECT_EQ(result.weights.size(), 1);
  EXPECT_EQ(result.test->objective, 100);
}

TEST(External, CanBeBuiltAndExportedBeforeItIsDefined) {
  const Graph graph;
  const Layer y = External({Constant(graph, {.value = 3, .num_neurons = {2}})}, {.layer_name = "mine"});
  const Experiment experiment =
      Export({.objective = {L2Norm2(y)}}, {}, {},
             {SyntheticReader(Mode::kTest, {.num_samples = 1, .dims = {1}, .num_labels = 2})});
  EXPECT_EQ(TrainWith(experiment, [](const ExternalCall& call) { return call.parents[0] - 1; }).test->objective, 8);
}

TEST(External, AMistakeNamesTheDefinitionAndItsUse) {
  const auto too_many = [](const ExternalCall& call) { return Reshape(call.parents[0], {.dims = {3}}); };
  EXPECT_THAT(ErrorOf([&] { TrainWith(Bowl("sgd {}", "", kLink), too_many); }),
              AllOf(HasSubstr("external_test.cc:"), HasSubstr("cannot turn [2]"),
                    HasSubstr("bowl:4: note: this is in the definition of External \"link\"")));
  const auto reads_data = [](const ExternalCall& call) { return Input(call.parents[0].graph(), DataField::kLabels); };
  EXPECT_THAT(ErrorOf([&] { TrainWith(Bowl("sgd {}", "", kLink), reads_data); }),
              HasSubstr("cannot be part of a definition"));
}

}  // namespace
}  // namespace weft::testing
