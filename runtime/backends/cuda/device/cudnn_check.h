#pragma once

#include "compiler/plan/plan.h"

namespace weft::runtime {

// cudnn-frontend's error for the graph of an attention or a channels-last convolution; empty if it accepts the graph.
// Needs no GPU. Nothing in a build without cudnn-frontend.
std::optional<std::string> CheckWithCudnn(const compiler::Call& call, int compute_capability);

}  // namespace weft::runtime
