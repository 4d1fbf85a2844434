#pragma once

#include "weft/weft.h"

// Small models that between them use each kind of GPU kernel and each library.
namespace weft::selftest {

struct ModelCase {
  std::string name;
  Experiment experiment;
  std::vector<int64_t> dims;  // The dims of one sample.
  int64_t batch_size = 5;
  bool has_kinks = false;  // Such as ReLU's, at which rounding can flip an entry of a gradient on or off.
};

// An experiment that uses SGD at rate 1, so that a step changes the weights by exactly their gradients.
Experiment Descending(const Layer& loss);

ModelCase Perceptron(int64_t inputs, int64_t width, int64_t batch_size);
ModelCase GraphNetwork(int64_t nodes, int64_t width, int64_t batch_size);
ModelCase FewChannels();
// Derivatives in the loss, by sweeps side by side and by stacked ones.
ModelCase DifferentialEquation();
ModelCase ResidualNetwork(int64_t channels, int64_t side, int64_t batch_size, bool has_kinks = true);
ModelCase LstmOverGru(int64_t steps, int64_t size, int64_t batch_size);
// These are just large enough for the libraries' epilogues.
ModelCase BiasedConvolutions();
ModelCase LinearLayersOverRelu();
ModelCase DeepGelu();

struct AttentionShape {
  enum class Mask { kNone, kCausal, kBanded, kTrained };
  Mask mask = Mask::kCausal;
  double dropout = 0;
  int64_t head_size = 8;
};
ModelCase TransformerBlock(const AttentionShape& shape);

// How far a step's change to each variable may be from the reference's, as a share of its length.
constexpr double ToleranceOf(Precision precision, bool has_kinks) {
  if (precision == Precision::kFp32) return 1e-4;
  if (precision == Precision::kTf32) return has_kinks ? 0.1 : 5e-3;
  return has_kinks ? 0.25 : 5e-2;
}

}  // namespace weft::selftest
