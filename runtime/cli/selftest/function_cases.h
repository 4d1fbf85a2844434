#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/builder.h"

namespace weft::selftest {

// A function with one result, in the IR's text form. It is meant for parameters from 0.2 to 1.7.
struct FunctionCase {
  std::string name, text;
};

// `line` defines %y from parameters %a, %b, ... of these dims.
FunctionCase CaseOn(const std::string& name, const std::vector<std::string>& dims, const std::string& line);

// Every primitive that runs on one rank, in f32.
std::vector<FunctionCase> PrimitiveCases();
// The same in f64. Nothing for a primitive whose result depends on its type.
std::optional<FunctionCase> InDoubles(const FunctionCase& single);
// Sizes at which a GPU uses vectors, sums in stages, and checks its candidates without the host.
std::vector<FunctionCase> LargeCases();

// Takes a cotangent after the function's own parameters. Gives the inner product of the result and the cotangent, then
// the result, then the gradients of that product.
ir::Function WithGradients(const ir::Function& function);

}  // namespace weft::selftest
