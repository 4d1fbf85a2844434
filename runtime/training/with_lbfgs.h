#pragma once

#include "runtime/training/workload.h"

namespace weft::runtime {

// Throws `Error` for a callback, metric or training algorithm that cannot work with the workload's L-BFGS, if it has
// any.
void CheckFitsLbfgs(const proto::Document& document, const Workload& workload);

}  // namespace weft::runtime
