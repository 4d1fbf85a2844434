#pragma once

#include "runtime/data/reader.h"

namespace weft::runtime {

// The step that gives each feature of the samples of `indices`, or each of their responses, mean 0 and deviation 1.
// Padding and NaNs do not count, a constant is only centred, and what serves as an index is left as it is. Throws
// `Error` if nothing tells which axis the features lie along.
compiler::FloatStep Standardization(const ReaderSpec& spec, const Dataset& dataset, const std::vector<int64_t>& indices,
                                    const compiler::DataUse& use, bool of_responses);

}  // namespace weft::runtime
