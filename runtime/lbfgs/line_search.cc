#include "runtime/lbfgs/line_search.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace weft::runtime {
namespace {

// The constants c1 and c2 of the Wolfe conditions.
constexpr double kSufficientDecrease = 1e-4, kCurvature = 0.9;

bool IsFinite(const LinePoint& point) { return std::isfinite(point.value) && std::isfinite(point.slope); }

// Where the cubic through both points has its minimum, as a share of the way from `from` to `to`.
std::optional<double> CubicMinimum(const LinePoint& from, const LinePoint& to) {
  const double width = to.step - from.step, first = from.slope * width, last = to.slope * width;
  const double bend = first + last - 3 * (to.value - from.value);
  const double scale = std::max({std::abs(bend), std::abs(first), std::abs(last)});  // Keeps the squares in range.
  const double root = scale * std::sqrt((bend / scale) * (bend / scale) - (first / scale) * (last / scale));
  const double share = 1 - (last + root - bend) / (last - first + 2 * root);
  return std::isfinite(share) ? std::optional(share) : std::nullopt;
}

// The next step while the function keeps falling.
double Extrapolate(const LinePoint& previous, const LinePoint& latest) {
  constexpr double kLeast = 2, kMost = 10;
  const double share = CubicMinimum(previous, latest).value_or(kMost);
  return std::lerp(previous.step, latest.step, share > 1 ? std::clamp(share, kLeast, kMost) : kMost);
}

// The next step between two that enclose a good one. It keeps away from both, so that the interval always shrinks.
double Interpolate(const LinePoint& low, const LinePoint& high) {
  constexpr double kMargin = 0.1;
  const double share = IsFinite(high) ? CubicMinimum(low, high).value_or(0.5) : kMargin;
  return std::lerp(low.step, high.step, std::clamp(share, kMargin, 1 - kMargin));
}

}  // namespace

std::optional<LinePoint> SearchLine(const std::function<LinePoint(double step)>& evaluate, const LinePoint& start,
                                    double first_step, int64_t max_evaluations) {
  const double resolution = std::numeric_limits<double>::epsilon() * std::abs(start.value);
  LinePoint low = start, previous = start;  // The best point that is low enough, and the one that was before it.
  std::optional<LinePoint> high;            // A good step lies between `low` and this.
  double step = first_step;
  for (int64_t count = 0; count < max_evaluations; ++count) {
    const LinePoint point = evaluate(step);
    const bool is_low_enough = point.value <= start.value + kSufficientDecrease * step * start.slope;
    if (!IsFinite(point) || !is_low_enough || point.value >= low.value) {
      high = point;
    } else if (std::abs(point.slope) <= -kCurvature * start.slope) {
      return point;
    } else {
      const bool high_is_ahead = !high || high->step > step;
      if ((point.slope > 0) == high_is_ahead) high = low;
      previous = std::exchange(low, point);
    }
    if (high && std::abs((high->step - low.step) * start.slope) <= resolution) break;
    step = high ? Interpolate(low, *high) : Extrapolate(previous, low);
  }
  return low.step > 0 ? std::optional(low) : std::nullopt;
}

}  // namespace weft::runtime
