#pragma once

#include <vector>

#include "compiler/ir/attributes.h"

namespace weft::runtime {

// The primitive `fft`, by the sums that define it. `lengths` are those of the transformed axes.
std::vector<double> FourierSums(const std::vector<double>& x, const ir::FftAttr& attr, ir::Dims lengths);

}  // namespace weft::runtime
