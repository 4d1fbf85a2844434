#pragma once

#include "compiler/model/layers/cells.h"
#include "compiler/model/layers/scope.h"

namespace lbann_data {
class ParallelInTime;
}

namespace weft::compiler {

using StepMaker = absl::FunctionRef<std::shared_ptr<const ir::Function>(Stride)>;

// The attributes that the settings ask for, less the counts of operands. Throws `Error` for a bad setting.
ir::ParallelScanAttr ReadParallelInTime(const lbann_data::ParallelInTime& settings, int64_t length, StepMaker make_step,
                                        const LayerScope& scope);

}  // namespace weft::compiler
