#pragma once

#include "compiler/plan/plan.h"

namespace weft::compiler {

// How a device has chosen to run a step.
enum class Dispatch : uint8_t {
  kConcurrent,  // Beside any others that the plan does not order it with.
  kExclusive,   // Likewise, but never beside another exclusive one.
  kOnHost,      // The host must take part, so it cannot be captured.
  kUnrolled,    // A loop or a chain, as the launches of its steps.
};

// One execution of a step that is not unrolled.
struct Launch {
  const Step* step;
  int64_t iteration;
  std::vector<int> after;  // Earlier launches of the same segment.
};

// Work that a device can capture as one graph, then perhaps a step that the host must do before the next segment.
struct Segment {
  std::vector<Launch> launches;
  std::optional<Launch> host_step;
};

// Unrolls the plan's loops into a graph of launches, and cuts it at the steps that need the host.
std::vector<Segment> CutIntoSegments(const Plan& plan, absl::FunctionRef<Dispatch(const Step&)> dispatch_of);

}  // namespace weft::compiler
