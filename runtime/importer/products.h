#pragma once

#include "runtime/importer/value.h"

namespace weft::importer {

// As NumPy's matmul. A stored matrix makes it a fully connected layer.
Value MatMul(const Value& a, const Value& b);

// Swaps the last two axes.
Value Transposed(const Value& x);

}  // namespace weft::importer
