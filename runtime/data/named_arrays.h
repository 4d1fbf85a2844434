#pragma once

#include <absl/functional/function_ref.h>

#include "runtime/data/array_dataset.h"

namespace weft::runtime {

// The samples that an array for each of the model's named inputs makes. Throws `Error` for one of other dims.
Columns JoinNamedArrays(const std::vector<NamedInput>& inputs, absl::FunctionRef<Columns(const std::string&)> open);

}  // namespace weft::runtime
