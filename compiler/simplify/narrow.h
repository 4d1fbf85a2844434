#pragma once

#include "compiler/ir/function.h"

namespace weft::compiler {

// By value: whether it may be rounded to bf16. Those are the f32 tensors that follow from one product element by
// element and lead to another. Weights, statistics and whatever leads straight to a loss, a metric or an index are not.
std::vector<bool> FindActivations(const ir::Function& function);

// Gives bf16 operands to the f32 products outside scans. A scan keeps its state, and so its products, in f32.
ir::Function NarrowProducts(const ir::Function& function);

}  // namespace weft::compiler
