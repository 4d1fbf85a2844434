#include "proto/algorithms.h"

namespace weft::proto {

const lbann_data::TrainingAlgorithm* AlgorithmOf(const Document& document) {
  const auto& root = document.root;
  if (root.trainer().has_training_algorithm()) return &root.trainer().training_algorithm();
  return root.has_training_algorithm() ? &root.training_algorithm() : nullptr;
}

lbann_data::TrainingAlgorithm LocalAlgorithm(const lbann_data::TrainingAlgorithm& algorithm) {
  lbann_data::LTFB ltfb;
  return algorithm.parameters().UnpackTo(&ltfb) ? ltfb.local_training_algorithm() : algorithm;
}

}  // namespace weft::proto
