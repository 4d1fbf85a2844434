#pragma once

#include <string>
#include <vector>

#include "weft/error.h"
#include "weft/experiment.h"

namespace weft::proto {

// A copy with overrides, as `Experiment::Load` takes them. Errors cite `at` for what they set, and the original's
// lines for the rest.
Experiment Overridden(const Experiment& experiment, const std::vector<std::string>& overrides,
                      const SourcePosition& at);

}  // namespace weft::proto
