#pragma once

#include "compiler/plan/plan.h"

namespace weft::compiler {

// One execution of a step that is not a loop, or of a loop that has a launch of its own.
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
std::vector<Segment> CutIntoSegments(const Plan& plan, absl::FunctionRef<bool(const Step&)> needs_host);

}  // namespace weft::compiler
