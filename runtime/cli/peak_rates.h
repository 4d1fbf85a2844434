#pragma once

#include "runtime/backends/backend.h"

namespace weft::runtime {

// The most that a device does in a second.
struct PeakRates {
  double bytes, flops;

  // Of whichever of the two rates the step comes closer to.
  double ShareOf(const StepTime& step) const {
    return std::max(static_cast<double>(step.bytes) / bytes, static_cast<double>(step.flops) / flops) *
           static_cast<double>(step.runs) / step.seconds;
  }
};

// Times a large element-wise sum, and a large product in the backend's precision.
PeakRates MeasurePeakRates(Backend& backend);

}  // namespace weft::runtime
