#pragma once

#include <string>
#include <vector>

#include "weft/session.h"

namespace weft::testing {

// One layer's output, batch first, from a forward pass on a batch of `samples`. It needs no reader.
std::vector<double> EvaluateLayer(const Experiment& experiment, const std::string& layer,
                                  const std::vector<int64_t>& sample_dims, const std::vector<float>& samples,
                                  Device device = Device::kReference, Mode mode = Mode::kTest);

}  // namespace weft::testing
