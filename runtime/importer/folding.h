#pragma once

#include "runtime/importer/network.h"

// What one layer gives, by the compiler's own definition of it.
namespace weft::importer {

// Refuses what the layer does not accept.
Dims OutputDims(const proto::Message& parameters, const Nodes& parents);

struct Operand {
  Dims dims;
  Numbers numbers;
};

// Computes a layer without weights, in float64.
Numbers Fold(const proto::Message& parameters, std::vector<Operand> operands);

// A range along one axis.
Numbers Cut(const Numbers& numbers, const Dims& dims, int axis, int64_t begin, int64_t size);

}  // namespace weft::importer
