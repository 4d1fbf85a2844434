#pragma once

#include "tests/compiler/models.h"
#include "tests/support/simulated_gpu.h"

// What the tests of tf32 and bf16 share.
namespace weft::testing {

using selftest::AttentionShape;
using selftest::Descending;
using selftest::FewChannels;
using selftest::ModelCase;
using selftest::Perceptron;
using selftest::ResidualNetwork;
using selftest::ToleranceOf;
using selftest::TransformerBlock;

constexpr compiler::Target Gpu(Precision precision, int multiprocessors = 132) {
  return {compiler::Backend::kCuda, 90, precision, multiprocessors};
}

// One training step from the initial weights, and what the reference backend makes of it.
StepCheck StepOf(const ModelCase& model, const compiler::Target& target);

// Of that step on a device: once with algorithms chosen by rule, and once by timing.
std::vector<std::string> MismatchesOn(Device device, Precision precision, const ModelCase& model,
                                      std::optional<double> tolerance = {});

}  // namespace weft::testing
