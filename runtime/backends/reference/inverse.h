#pragma once

#include <cstdint>
#include <vector>

namespace weft::runtime {

// Of each symmetric matrix with that many rows; NaNs for one that is not positive definite.
std::vector<double> InverseByElimination(std::vector<double> matrices, int64_t rows);

}  // namespace weft::runtime
