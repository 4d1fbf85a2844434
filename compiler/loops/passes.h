#pragma once

#include "compiler/ir/function.h"

// The passes that make and rearrange scans. Each keeps a function's parameters and results, and their order.
namespace weft::compiler {

// Turns each recurrence that was unrolled over shared weights into a scan. Steps that differ from the rest stay
// outside it, and products that do not depend on its state are done for all steps at once, before it.
ir::Function RollLoops(const ir::Function& function);

// Where a sum or concatenation collects the same work on every step of a sequence, such as a loss on each output of a
// recurrence, does that work once for all steps.
ir::Function BatchOverSteps(const ir::Function& function);

// Replaces sums of products that a scan accumulates, which are its weight gradients, by one product after it.
ir::Function SumAfterScans(const ir::Function& function);

// Where a scan's body works before its first product, moves that work to the end of the iteration before, where it
// follows a product. The backward pass of a cell then takes as few launches as the forward pass.
ir::Function RotateScans(const ir::Function& function);

}  // namespace weft::compiler
