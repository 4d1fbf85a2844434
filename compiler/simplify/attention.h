#pragma once

#include <functional>

#include "compiler/ir/function.h"

namespace weft::compiler {

// What is known of a forward pass's parameters.
struct KnownParameters {
  std::vector<ir::ValueId> trained;
  // Nothing if the parameter can change.
  std::function<std::optional<std::vector<double>>(ir::ValueId)> values;
};

// Outside scans, makes one instruction of product, scale, mask, softmax, dropout and product, where nothing else reads
// what lies between them. A constant causal mask becomes a flag. Runs before differentiation.
ir::Function FormAttention(const ir::Function& function, const KnownParameters& parameters);

}  // namespace weft::compiler
