// Trains an experiment that has an `external` layer, which LBANN would load from a plugin. This program defines it as
// a leaky ReLU with a trainable slope, and recovers the slope 0.25 from random samples.

#include <weft/weft.h>

#include <exception>
#include <iostream>

using namespace weft;

namespace {

// `Experiment::Load` reads the same from a file.
constexpr const char* kExperiment = R"(
  model {
    layer { name: "x" input { data_field: "samples" } }
    layer { name: "y" parents: "x" external { filename: "libprelu.so" layer_name: "prelu" } }
    layer { name: "target" parents: "x" leaky_relu { negative_slope: 0.25 } }
    layer { name: "loss" parents: ["y", "target"] mean_squared_error {} }
    objective_function { layer_term { layer: "loss" } }
    num_epochs: 3
  }
  data_reader {
    reader { name: "synthetic" role: "train" num_samples: 512 synth_dimensions: "8" fraction_of_data_to_use: 1 }
  }
  optimizer { sgd { learn_rate: 0.5 } }
  trainer { mini_batch_size: 32 }
)";

Layer ParametricRelu(const ExternalCall& call) {
  const Layer x = call.parents.at(0);
  const Weights slope(x.graph(), {.name = "slope"});
  const std::vector<int64_t> one_entry(x.dims()->size(), 1);
  const Layer slopes = Tessellate(WeightsLayer(x.graph(), {.dims = one_entry, .weights = {slope}}), {.hint_layer = x});
  return Relu(x) - slopes * Relu(-x);
}

}  // namespace

int main() try {
  const TrainingResult result = Train(DefineExternal(Experiment::FromText(kExperiment), "prelu", ParametricRelu));
  std::cout << "slope " << result.weights.at("y_slope").values[0] << "\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
