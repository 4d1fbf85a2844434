#pragma once

#include "compiler/ir/attributes.h"
#include "runtime/formats/onnx/graph_writer.h"

namespace weft::runtime {

// The primitive `fft`, as one DFT for each axis.
std::string WriteOnnxFft(const std::string& x, const ir::FftAttr& attr, const ir::Type& operand, const ir::Dims& result,
                         GraphWriter& out);

}  // namespace weft::runtime
