#pragma once

#include <cstdint>
#include <functional>
#include <optional>

namespace weft::runtime {

// A function's value and derivative at some distance along a line.
struct LinePoint {
  double step, value, slope;
};

// Looks for a step that meets the strong Wolfe conditions: Nocedal and Wright, "Numerical Optimization", section 3.5.
// `start` is at step 0, and slopes down. If the evaluations or the precision run out, it settles for the best point
// that is low enough, if there is one. A point that is not finite counts as too far.
std::optional<LinePoint> SearchLine(const std::function<LinePoint(double step)>& evaluate, const LinePoint& start,
                                    double first_step, int64_t max_evaluations);

}  // namespace weft::runtime
