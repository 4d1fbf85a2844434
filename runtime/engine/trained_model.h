#pragma once

#include "compiler/model/inference/inference.h"
#include "compiler/model/inference/resizing.h"
#include "weft/predictor.h"

namespace weft::runtime {

// What the predictor and the exporter start from.
class TrainedModel {
 public:
  TrainedModel(Experiment experiment, const WeightsSet& weights, const Prediction& prediction,
               const compiler::Mesh& ranks = {});

  const Experiment& experiment() const { return experiment_; }
  // As the weights brought it, and with the dims of the prediction.
  const compiler::Preprocessing& trained() const { return trained_; }
  const compiler::Preprocessing& preprocessing() const { return sized_.preprocessing; }
  const compiler::Inference& inference() const { return inference_; }

  // The values of all weights that it reads, by the names of their variables. Throws `Error` if any are lacking.
  std::map<std::string, std::vector<double>> ValuesIn(const WeightsSet& weights) const;

 private:
  Experiment experiment_;
  compiler::Preprocessing trained_;
  compiler::Resized sized_;
  compiler::Inference inference_;
};

// For weights that bring no preprocessing. Throws `Error` if the experiment standardizes its data.
void RefuseLostStatistics(const Experiment& experiment);

}  // namespace weft::runtime
