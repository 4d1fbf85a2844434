#pragma once

#include "compiler/ir/builder.h"

// Derivatives by a value in the middle of a function that is being built.
namespace weft::compiler {

// The same numbers as x. A builder merges equal values, so only a marked one has uses that are its own.
ir::Value Mark(ir::Value x);
ir::Value Unmarked(ir::Value x);
ir::Function RemoveMarks(const ir::Function& function);

// How one value follows from another: the only result of `function`, from its first parameter.
struct Excerpt {
  ir::Function function;
  ir::Values arguments;

  const ir::Type& input() const { return arguments[0].type(); }
  const ir::Type& output() const { return function.type(function.results()[0]); }
};

// The instructions that lead from x, which is marked, to y. What else they read becomes the other arguments.
Excerpt Between(ir::Value x, ir::Value y);

// Emits a function on these arguments, of which there is at least one.
ir::Values Inline(const ir::Function& function, const ir::Values& arguments);

}  // namespace weft::compiler
