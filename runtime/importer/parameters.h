#pragma once

#include <set>

#include "runtime/importer/onnx_file.h"

// ONNX does not say which tensors are trained, and PyTorch's exporters rename, transpose and merge some of them.
namespace weft::importer {

struct Parameters {
  Initializers tensors;
  std::set<std::string> declared;  // The names of PyTorch's parameters, if the file lists them.
  std::vector<std::string> notices;
};

// Gives each initializer its role and, as far as the file tells, its name and layout in the original model. The
// graph's nodes then read them under other names.
Parameters RestoreParameters(OnnxFile& file);

// The name of the PyTorch module that made the node, such as "encoder.layer.0"; empty if it is unknown.
std::string ModuleOf(const onnx::NodeProto& node);

}  // namespace weft::importer
