#pragma once

#include <string>

namespace lbann_data {
class Model;
}

namespace weft::compiler {

// Whether less of the metric is surely better: its layer is of a type that measures an error, or the objective
// minimizes it.
bool IsLoss(const lbann_data::Model& model, const std::string& metric);

}  // namespace weft::compiler
