#pragma once

#include <functional>

#include "compiler/ir/function.h"
#include "compiler/ir/target.h"

namespace weft::compiler {

// What is known of a forward pass's parameters.
struct KnownParameters {
  std::vector<ir::ValueId> trained;
  // Nothing if the parameter can change.
  std::function<std::optional<std::vector<double>>(ir::ValueId)> values;
};

// cuDNN has it for bf16, and the CPU for f32.
bool FusesAttention(const Target& target);

// Outside scans, makes one instruction of product, scale, mask, softmax, dropout and product, where nothing else reads
// what lies between them. A constant causal mask becomes a flag. Runs before differentiation.
ir::Function FormAttention(const ir::Function& function, const KnownParameters& parameters, const Target& target);

}  // namespace weft::compiler
