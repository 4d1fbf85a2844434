#pragma once

#include "compiler/ir/preprocessing.h"
#include "weft/experiment.h"

namespace weft::compiler {

// Whether any layer takes data for an index. It is far quicker than `FindDataUse`.
bool TakesIndices(const Experiment& experiment);

DataUse FindDataUse(const Experiment& experiment, const DataDims& data);

}  // namespace weft::compiler
