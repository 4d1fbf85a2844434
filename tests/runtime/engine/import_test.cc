// An imported network in a program's own model. tests/interop/importing_test.py compares it with ONNX Runtime.

#include "tests/support/training.h"
#include "weft/weft.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

const ImportedModel& Encoder() {
  static const ImportedModel kModel = ImportOnnx(WEFT_CORPUS "/onnx/good_encoder.onnx", {.outputs = {"first"}});
  return kModel;
}

Experiment WithNewHead(const ImportedModel& network, bool freezes) {
  const Graph graph;
  const Layer first = network(NamedInputs(graph, network.inputs), {.freeze = freezes})[0];
  const Layer guess = FullyConnected(first, {.num_neurons = 1, .name = "head"});
  return Export({.objective = {L2Norm2(guess)}}, {}, Sgd{.learn_rate = 0.01}, {});
}

// After two steps on two samples, of which the second may see nothing.
WeightsSet Tuned(bool freezes, Device device) {
  const std::vector<float> samples = {1, 4, 2, 8, 5, 1, 1, 1, 0, 0, 7, 7, 3, 0, 9, 0, 0, 0, 0, 0};
  Session session(WithNewHead(Encoder(), freezes), {.samples = {{10}}}, {.device = device});
  session.LoadWeights(Encoder().weights);
  for (int step = 0; step < 2; ++step) session.Step(Mode::kTraining, {.size = 2, .samples = samples});
  session.FinishPass(Mode::kTraining);
  return session.all_weights();
}

class Import : public DeviceTest {};

TEST_P(Import, TrainsAsTheReferenceDoes) {
  const WeightsSet tuned = Tuned(false, GetParam()), expected = Tuned(false, Device::kReference);
  for (const auto& [name, tensor] : Encoder().weights.tensors) {
    EXPECT_NE(tuned.tensors.at(name).values, tensor.values) << name;
    EXPECT_THAT(tuned.tensors.at(name).values, ArrayNear(expected.tensors.at(name).values, 1e-4)) << name;
  }
}

TEST_P(Import, CanBeFrozen) {
  const WeightsSet tuned = Tuned(true, GetParam());
  for (const auto& [name, tensor] : Encoder().weights.tensors) EXPECT_EQ(tuned.tensors.at(name).values, tensor.values);
}

TEST_P(Import, PredictsFromNamedInputsInAnyOrder) {
  const std::vector<float> ids = {1, 4, 2, 8, 5}, mask = {1, 1, 1, 0, 0}, joined = {1, 4, 2, 8, 5, 1, 1, 1, 0, 0};
  Predictor predictor(Encoder().experiment, Encoder().weights, {.device = GetParam()});
  std::vector<float> by_name(8), by_place(8, 1);
  predictor.Predict({.named = {{"mask", mask}, {"ids", ids}}}, {by_name});
  predictor.Predict({.samples = joined}, {by_place});
  EXPECT_EQ(by_name, by_place);
}

INSTANTIATE_TEST_SUITE_P(Devices, Import, ::testing::ValuesIn(kOptimizedDevices), ::testing::PrintToStringParamName());

TEST(ImportedModel, NeedsEachInputAndNamesOfItsOwn) {
  const Graph graph;
  const std::map<std::string, Layer> inputs = NamedInputs(graph, Encoder().inputs);
  EXPECT_THAT([&] { Encoder()({{"ids", inputs.at("ids")}}); }, ThrowsMessage<Error>(HasSubstr("\"mask\" [5]")));
  EXPECT_EQ(Encoder()(inputs)[0].dims(), Encoder()(inputs)[0].dims());
  const char* path = WEFT_CORPUS "/onnx/good_encoder.onnx";
  EXPECT_THAT([&] { ImportOnnx(path)(inputs); }, ThrowsMessage<Error>(HasSubstr("words.weight")));
  EXPECT_EQ(ImportOnnx(path, {.prefix = "teacher."})(inputs).size(), 2);
}

}  // namespace
}  // namespace weft::testing
