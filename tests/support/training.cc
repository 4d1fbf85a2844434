#include "tests/support/training.h"

#include <absl/strings/str_cat.h>

#include "tests/support/experiments.h"

namespace weft::testing {

Experiment Bowl(const std::string& optimizer, const std::string& extra, const std::string& link) {
  return Experiment::FromText(absl::StrCat("model { ", extra, R"(
      num_epochs: 2
      layer { name: "w" weights: "w" weights_layer { dims: 2 } }
      layer { name: "link" parents: "w" )",
                                           link, R"( }
      layer { name: "loss" parents: "link" l2_norm2 {} }
      weights { name: "w" initializer { value_initializer { values: [3, -4] } } }
      objective_function { layer_term { layer: "loss" } }
      metric { layer_metric { layer: "loss" name: "loss" unit: "%" } } }
    data_reader {
      reader { name: "synthetic" role: "train" num_samples: 5 synth_dimensions: "1" num_labels: 2 fraction_of_data_to_use: 1 }
      reader { name: "synthetic" role: "test" num_samples: 7 synth_dimensions: "1" num_labels: 2 fraction_of_data_to_use: 1 } }
    trainer { mini_batch_size: 5 }
    optimizer { )",
                                           optimizer, " }"),
                              "bowl");
}

Experiment With(const Experiment& experiment, const std::vector<std::string>& overrides) {
  const ScratchFolder folder;
  return Experiment::Load(folder.Write("experiment", experiment.ToText()), overrides);
}

LoggedResult TrainingTest::Run(const Experiment& experiment) {
  std::ostringstream log, warnings;
  TrainingResult result = Train(experiment, {.device = GetParam(), .deterministic = true}, {&log, &warnings});
  return {std::move(result), log.str(), warnings.str()};
}

}  // namespace weft::testing
