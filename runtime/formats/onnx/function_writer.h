#pragma once

#include "compiler/ir/function.h"
#include "runtime/formats/onnx/graph_writer.h"

namespace weft::runtime {

// Thrown for an instruction that ONNX has no operators for.
struct NotInOnnx {
  int origin;
  std::string operation;
};

// Writes a function without composites on these arguments, and returns its results.
std::vector<std::string> WriteOnnxFunction(const ir::Function& function, const std::vector<std::string>& arguments,
                                           GraphWriter& out);

}  // namespace weft::runtime
