#include <set>

#include "proto/document.h"
#include "proto/reflection.h"
#include "tests/compiler/model/layers/one_layer.h"
#include "tests/compiler/nvrtc_check.h"
#include "tests/support/experiments.h"
#include "tests/support/simulated_gpu.h"

namespace weft::testing {
namespace {

std::vector<Case> AllCases() {
  std::vector<Case> all = LayerCases();
  std::ranges::move(OperatorCases(), std::back_inserter(all));
  return all;
}

bool IsFarFromZero(const Arrays& arrays) {
  return std::ranges::any_of(
      arrays, [](const Numbers& values) { return Mismatch(values, Numbers(values.size()), 0.01, 1).has_value(); });
}

class Table : public DeviceTest {};

TEST_P(Table, ValuesAndGradientsMatch) {
  for (const Case& row : AllCases()) {
    SCOPED_TRACE(row.name);
    const Arrays gradients = OneLayer(row, Device::kReference, Width::kDouble).ExpectedGradients();
    EXPECT_TRUE(row.gradients || IsFarFromZero(gradients)) << "a gradient of zero would pass; say kFlat if it is";
    for (const Width width : {Width::kFloat, Width::kDouble}) {
      if (width == Width::kDouble && row.depends_on_type) continue;
      const OneLayer::Result got = OneLayer(row, GetParam(), width).Run();
      EXPECT_EQ(got.output.dims, row.want.dims);
      EXPECT_THAT(got.output.values, ArrayNear(row.want.values, 1e-6));
      for (size_t i = 0; i < gradients.size(); ++i)
        EXPECT_THAT(got.gradients[i], ArrayNear(gradients[i], width == Width::kFloat ? 2e-5 : 1e-6)) << i;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Layers, Table, ::testing::ValuesIn(kAllDevices), ::testing::PrintToStringParamName());

// A type with no lowering fails its row, so this covers both.
TEST(Layers, EveryTypeOfTheSchemaHasARow) {
  std::set<std::string> missing;
  const auto& layers = *lbann_data::Layer::descriptor()->oneof_decl(0);
  for (int i = 0; i < layers.field_count(); ++i) missing.emplace(layers.field(i)->message_type()->full_name());
  EXPECT_GE(missing.size(), 82);
  const auto& operators = *lbann_data::Operator::descriptor()->file();
  for (int i = 0; i < operators.message_type_count(); ++i) missing.emplace(operators.message_type(i)->full_name());
  missing.erase("lbann_data.Operator");
  EXPECT_GE(missing.size(), 82 + 75);
  // These change the rows of a mini-batch, and are tested on several ranks instead.
  for (const char* type : {"lbann_data.Layer.AllGather", "lbann_data.Layer.ReduceScatter"}) missing.erase(type);

  for (const Case& row : AllCases()) {
    const lbann_data::Layer layer = DocumentOf(ModelOf(row)).root.model().layer(0);
    missing.erase(std::string(proto::ChosenField(layer)->message_type()->full_name()));
    for (const auto& op : layer.operator_layer().ops())
      missing.erase(op.parameters().type_url().substr(op.parameters().type_url().find('/') + 1));
  }
  EXPECT_THAT(missing, ::testing::IsEmpty());
}

TEST_F(SimulatedGpu, MatchesTheReferenceForEveryLayer) {
  std::vector<StepCheck> runs;
  for (const Case& row : AllCases()) {
    OneLayer model(row, Device::kReference);
    const compiler::Plan plan = model.Plan(compiler::Backend::kCuda);
    runs.push_back({row.name, plan, model.Reads(plan)});
  }
  ExpectToMatch(runs);
}

// The models and their values go where tests/interop/models_test.py runs them.
TEST(Layers, AreExportedToOnnx) {
  const ScratchFolder scratch;
  const char* given = std::getenv("WEFT_ONNX_FOLDER");
  const std::filesystem::path folder = given != nullptr ? given : scratch / "";
  std::vector<std::string> refused;
  for (const Case& row : AllCases()) {
    if (row.mode == Mode::kTraining || row.depends_on_type) continue;
    const std::string error = ErrorOf([&] { OneLayer(row, Device::kReference).ExportOnnx(folder / row.name); });
    if (error != "no error") refused.push_back(row.name + ": " + error);
  }
  EXPECT_THAT(refused, ::testing::Each(::testing::ContainsRegex(
                           "works across the samples|no operator for (hash|inverse_erf)|OfNan: .*has a NaN")));
}

TEST_F(Nvrtc, CompilesTheKernelsOfEveryLayer) {
  for (const Case& row : AllCases()) {
    for (const Width width : {Width::kFloat, Width::kDouble})
      Collect(OneLayer(row, Device::kReference, width).Plan(compiler::Backend::kCuda));
  }
  ExpectAllToCompile({90});
}

}  // namespace
}  // namespace weft::testing
