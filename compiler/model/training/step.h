#pragma once

#include "compiler/model/layers/lower_model.h"
#include "compiler/model/structure/request.h"

namespace weft::compiler {

struct StepProgram {
  Program program;
  std::vector<std::string> weights_without_gradient;  // They have an optimizer, but do not affect the objective.
};

// Completes a forward pass into the step that `request` asks for. For training, in LBANN's order: backward pass,
// clipping and per-step schedules, K-FAC, the L2 terms' gradients, totals, update.
StepProgram BuildStep(const Experiment& experiment, const LoweredModel& model, const Request& request);

}  // namespace weft::compiler
