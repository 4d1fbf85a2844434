#pragma once

#include "tests/compiler/host_kernels.h"
#include "tests/compiler/models.h"

// Models for the tests of tf32 and bf16.
namespace weft::testing {

struct ModelCase {
  std::string name;
  Experiment experiment;
  std::vector<int64_t> dims;  // Of a sample.
  int64_t batch_size = 5;
  bool has_kinks = false;  // Such as ReLU's, at which rounding can flip an entry of a gradient on or off.
};

// With SGD at the rate 1, so that a step shows its gradients at their own size.
Experiment Descending(const Layer& loss);
Layer Samples(const Graph& graph, const std::vector<int64_t>& dims);

ModelCase Perceptron(int64_t inputs, int64_t width, int64_t batch_size);
ModelCase FewChannels();
ModelCase ResidualNetwork(int64_t channels, int64_t side, int64_t batch_size, bool has_kinks = true);

struct AttentionShape {
  enum class Mask { kNone, kCausal, kBanded, kTrained };
  Mask mask = Mask::kCausal;
  double dropout = 0;
  int64_t head_size = 8;
};
ModelCase TransformerBlock(const AttentionShape& shape);

constexpr compiler::Target Gpu(Precision precision, int multiprocessors = 132) {
  return {compiler::Backend::kCuda, 90, precision, multiprocessors};
}

compiler::Plan PlanOf(const ModelCase& model, const compiler::Target& target);

// How far a step's change to each variable may be from the reference's, as a share of its length.
constexpr double ToleranceOf(Precision precision, bool has_kinks) {
  if (precision == Precision::kFp32) return 1e-4;
  if (precision == Precision::kTf32) return has_kinks ? 0.1 : 5e-3;
  return has_kinks ? 0.25 : 5e-2;
}

// One training step from the initial weights, and what the reference backend makes of it.
HostRun StepOf(const ModelCase& model, const compiler::Target& target);

// Of that step on a real device: once with algorithms chosen by rule, and once by timing.
std::vector<std::string> MismatchesOn(Device device, Precision precision, const ModelCase& model,
                                      std::optional<double> tolerance = {});

}  // namespace weft::testing
