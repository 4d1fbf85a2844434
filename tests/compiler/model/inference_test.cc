#include "compiler/model/inference/inference.h"

#include <absl/strings/str_cat.h>

#include "tests/support/experiments.h"

namespace weft::testing {
namespace {

// Layers that are numbered from 1 behind `stem`, each of which passes on the one before.
std::string IdentityChain(const std::string& stem, int count) {
  std::string layers;
  for (int i = 1; i <= count; ++i)
    absl::StrAppend(&layers, "layer { name: '", stem, i, "' parents: '", stem, i - 1, "' identity {} }\n");
  return layers;
}

TEST(Inference, FindsTheResponsesBehindLongChainsOfLayers) {
  constexpr int kLength = 50'000;
  const std::string ends = R"(
    layer { name: "x" input { data_field: "samples" } }
    layer { name: "y0" parents: "x" fully_connected { num_neurons: 2 } }
    layer { name: "all" input { data_field: "responses" } }
    layer { name: "three" parents: "all" slice { slice_points: [1, 4] } }
    layer { name: "r0" parents: "three" slice { slice_points: [1, 3] } })";
  const Experiment experiment = Experiment::FromText(
      absl::StrCat("model {", ends, IdentityChain("y", kLength), IdentityChain("r", kLength), "layer { parents: 'y",
                   kLength, "' parents: 'r", kLength, "' mean_squared_error {} } }"));
  const compiler::Preprocessing data = {.dims = {.samples = {{3}}, .responses = {{4}}},
                                        .responses = {"a", "b", "c", "d"}};
  EXPECT_THAT(compiler::LowerForInference(experiment, data, {"y0"}).outputs.at(0).names,
              ::testing::ElementsAre("c", "d"));
}

TEST(Inference, RefusesAnOutputThatTakesItsDimsFromUnknownLabels) {
  const Experiment experiment = Experiment::FromText(R"(model {
    layer { name: "x" input { data_field: "samples" } }
    layer { name: "labels" input { data_field: "labels" } }
    layer { name: "hidden" parents: "x" fully_connected { num_neurons: 2 } }
    layer { name: "scores" parents: "hidden" hint_layer: "labels" fully_connected {} }
    layer { parents: "scores" parents: "labels" cross_entropy {} } })");
  EXPECT_THAT(ErrorOf([&] { compiler::LowerForInference(experiment, {.dims = {.samples = {{3}}}}, {}); }),
              ::testing::HasSubstr("FullyConnected \"scores\" cannot be predicted: it needs labels or responses"));
}

}  // namespace
}  // namespace weft::testing
