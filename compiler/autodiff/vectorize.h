#pragma once

#include "compiler/ir/builder.h"

namespace weft::compiler {

// Emits a sweep of derivatives once for all slices of `stack`, which serve in turn as its last argument. Each result
// has an axis for them in front. Work that they share is done once.
ir::Values Vectorize(const ir::Function& sweep, const ir::Values& shared_arguments, ir::Value stack);

}  // namespace weft::compiler
