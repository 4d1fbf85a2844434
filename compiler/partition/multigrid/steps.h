#pragma once

#include "compiler/ir/builder.h"

// Work on the step of a parallel scan: a function from (carried..., scanned..., invariant...) to the next carried
// values, whose batch axis can stand for any number of independent rows.
namespace weft::compiler {

// Emits the function for as many rows as its first argument has.
ir::Values OnRows(const ir::Function& function, const ir::Values& arguments);

// From (a cotangent for each result..., the step's arguments...) to a cotangent for each argument.
ir::Function PullbackOfStep(const ir::Function& step);

// The step of the adjoint recurrence. It carries the cotangents, and scans the step's carried and scanned values.
ir::Function AdjointStep(const ir::Function& step);

// A step, less the work that does not depend on what it carries, which every sweep would repeat. For a cell that is
// the product of its input, and for its adjoint all of its gates.
struct StagedStep {
  ir::Function prepare;  // From (scanned..., invariant...) to what `finish` scans.
  ir::Function finish;   // From (carried..., prepared..., invariant...) to the next carried values.
};
StagedStep Staged(const ir::Function& step, size_t scanned);

}  // namespace weft::compiler
