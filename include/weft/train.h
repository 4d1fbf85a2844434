#pragma once

#include <iostream>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "weft/session.h"

namespace weft {

/// Where a run reports. Only the first rank writes, and a null stream discards.
struct Streams {
  std::ostream* log = &std::cout;       ///< LBANN's log lines.
  std::ostream* warnings = &std::cerr;  ///< Warnings, and the name of the device.
  std::ostream* progress = nullptr;     ///< A terminal, on which to draw a progress bar.
};

/// The same on every rank.
struct TrainingResult {
  std::map<std::string, Tensor> weights;
  std::vector<PassResult> training, validation;  ///< One per epoch; no validation without such data.
  std::optional<PassResult> test;
};

/// Trains with the experiment's readers and callbacks, then tests, as `weft train` does. Link `weft::runtime`.
/// Throws `Error` for bad input, before the first step and on all ranks, and for a failed check.
TrainingResult Train(const Experiment& experiment, const RunOptions& options = {}, const Streams& streams = {});

}  // namespace weft
