#pragma once

#include "compiler/ir/builder.h"
#include "compiler/ir/target.h"

// The passes that take a function to an equivalent one. Each keeps the parameters and results, and their order.
namespace weft::compiler {

// Drops what no result needs, operands and results of scans included. Collectives stay: other ranks wait for them.
ir::Function RemoveDeadCode(const ir::Function& function);

// Folds constants, identities, chains of views and empty tensors, then removes dead code.
ir::Function Simplify(const ir::Function& function);

// Folds a softmax into the cross entropy that reads it, through reshapes and transposes.
ir::Function FormComposites(const ir::Function& function);

// Makes one large product of a batch of products that share an operand, as when a `matmul` reads a `weights_layer`.
ir::Function MergeSharedProducts(const ir::Function& function);

// Replaces composites by primitives and drops `stop_gradient`. Runs after differentiation.
ir::Function Decompose(const ir::Function& function, Precision precision = Precision::kFp32);

// In scan bodies, moves splits above element-wise operations and reshapes, so that a cell's gates have one shape and
// fuse.
ir::Function SplitBeforeElementwise(const ir::Function& function);
// The same for one body.
ir::Function SplitBeforeElementwiseOfBody(const ir::Function& body);

// Does a long reduction to few results in two stages, so that a GPU has enough parallel work.
ir::Function StageLongReductions(const ir::Function& function, const Target& target);

// In scan bodies, gives each piece of a product that is split a product of its own, which can join the piece's nest.
ir::Function SplitProducts(const ir::Function& function);
// The same for one body.
ir::Function SplitProductsOfBody(const ir::Function& body);

// Makes an addition part of the library's product before it, where it would otherwise be a launch of its own or
// stand between the product and an epilogue.
ir::Function FoldAddends(const ir::Function& function, const Target& target);

// By value: whether it may be rounded to bf16. Those are the f32 tensors that follow from one product element by
// element and lead to another. Weights, statistics and whatever leads straight to a loss, a metric or an index are not.
std::vector<bool> FindActivations(const ir::Function& function);

// Gives bf16 operands to the f32 products outside scans. A scan keeps its state, and so its products, in f32.
ir::Function NarrowProducts(const ir::Function& function);

// The cotangents of a composite's operands, given those of its results.
ir::Values CompositeGradient(const ir::Instruction& composite, const ir::Values& operands, const ir::Values& results,
                             const ir::Values& cotangents);

}  // namespace weft::compiler
