#pragma once

#include <string>
#include <vector>

#include "proto/experiment_parts.h"
#include "weft/precision.h"

// The switch that makes a whole model float64: `model { datatype: DOUBLE }`.
namespace weft::proto {

// Throws `Error` for any other datatype than FLOAT and DOUBLE.
bool IsFloat64(const Document& document);

// Throws `Error` if a float64 model is to run in less than fp32, or itself asks for mixed precision.
void CheckFloat64(const Document& document, Precision precision = Precision::kFp32);

// For the fields of a float64 model that LBANN's schema stores as floats, and whose numbers have lost digits there.
std::vector<std::string> WarningsOfRoundedFields(const Document& document);

}  // namespace weft::proto
