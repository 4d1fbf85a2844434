#pragma once

#include "compiler/ir/builder.h"

// A sweep is a function from `linearize.h`. These run one along several unit vectors: as its last argument, each sample
// gets 1 at one of `entries`, and 0 elsewhere.
namespace weft::compiler {

// The results, along a new axis 0.
ir::Value StackOverDirections(const ir::Function& sweep, const ir::Values& arguments, const ir::Dims& entries);

// Their sum. It is taken as early as it can be, so that the linear work after it is done only once.
ir::Value SumOverDirections(const ir::Function& sweep, const ir::Values& arguments, const ir::Dims& entries);

}  // namespace weft::compiler
