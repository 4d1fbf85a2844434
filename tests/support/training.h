#pragma once

#include <sstream>

#include "tests/support/backends.h"
#include "weft/train.h"

namespace weft::testing {

inline constexpr Streams kQuiet = {nullptr, nullptr};

// The objective is the sum of the squares of the weights w = (3, -4), so its gradient is 2w. There are 2 epochs of one
// step, and a test of two steps. `extra` goes into the model, on line 1 of the file "bowl".
Experiment Bowl(const std::string& optimizer, const std::string& extra = "", const std::string& link = "identity {}");

Experiment With(const Experiment& experiment, const std::vector<std::string>& overrides);

struct LoggedResult : TrainingResult {
  std::string log, warnings;
};

class TrainingTest : public DeviceTest {
 protected:
  static LoggedResult Run(const Experiment& experiment);
  static std::vector<double> FinalWeights(const Experiment& experiment) {
    return Run(experiment).weights.at("w").values;
  }
};

}  // namespace weft::testing
