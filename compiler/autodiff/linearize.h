#pragma once

#include "compiler/ir/function.h"

// The derivative of a function's first result by its first parameter, as a function with one more parameter at the end.
namespace weft::compiler {

// Reverse mode: takes a cotangent of the result, and gives that of the parameter.
ir::Function Pullback(const ir::Function& function);

// Forward mode: takes a tangent of the parameter, and gives that of the result.
ir::Function Pushforward(const ir::Function& function);

// Takes a direction, and gives the second derivative along it.
ir::Function Curvature(const ir::Function& function);

}  // namespace weft::compiler
