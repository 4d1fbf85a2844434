#pragma once

#include "compiler/model/layers/lower_model.h"
#include "compiler/simplify/attention.h"

namespace weft::compiler {

// Which parameters of the forward pass are trained, and which never change. The result refers to the arguments.
KnownParameters DescribeParameters(const Experiment& experiment, const LoweredModel& model, const Request& request);

}  // namespace weft::compiler
