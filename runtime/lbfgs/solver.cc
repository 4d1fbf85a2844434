#include "runtime/lbfgs/solver.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <ranges>
#include <utility>

#include "runtime/lbfgs/line_search.h"

namespace weft::runtime {
namespace {

using Vector = LbfgsSolver::Vector;

// Several partial sums let the compiler vectorize the loop without changing its result.
double DotProduct(const Vector& a, const Vector& b) {
  constexpr size_t kLanes = 8;
  std::array<double, kLanes> sums{};
  const size_t whole = a.size() / kLanes * kLanes;
  for (size_t i = 0; i < whole; i += kLanes) {
#pragma GCC unroll 8
    for (size_t lane = 0; lane < kLanes; ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  for (size_t i = whole; i < a.size(); ++i) sums[0] += a[i] * b[i];
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

double Length(const Vector& a) { return std::sqrt(DotProduct(a, a)); }

void AddMultiple(double factor, const Vector& from, Vector& to) {
  for (size_t i = 0; i < to.size(); ++i) to[i] += factor * from[i];
}

Vector Difference(Vector a, const Vector& b) {
  AddMultiple(-1, b, a);
  return a;
}

}  // namespace

double LargestMagnitude(const Vector& values) {
  double largest = 0;
  for (const double value : values) {
    if (std::isnan(value)) return value;
    largest = std::max(largest, std::abs(value));
  }
  return largest;
}

LbfgsSolver::Correction::Correction(Vector step, Vector change)
    : step(std::move(step)), change(std::move(change)), curvature(DotProduct(this->step, this->change)) {}

std::optional<double> LbfgsSolver::Step(const Objective& objective, int64_t max_evaluations) {
  std::optional<Point> next = SearchAlongDirection(objective, max_evaluations);
  if (!next && !history.empty() && max_evaluations > 0) {
    history.clear();  // It may no longer describe the objective here.
    next = SearchAlongDirection(objective, max_evaluations);
  }
  if (!next) return std::nullopt;
  Correction correction(Difference(next->x, point.x), Difference(next->gradient, point.gradient));
  const double distance = LargestMagnitude(correction.step);
  Remember(std::move(correction));
  point = std::move(*next);
  return distance;
}

// The two-loop recursion. Without a history nothing tells the objective's scale, so the direction has length 1.
Vector LbfgsSolver::Direction() const {
  Vector direction = point.gradient, shares;
  shares.reserve(history.size());
  for (const Correction& past : std::views::reverse(history)) {
    shares.push_back(DotProduct(past.step, direction) / past.curvature);
    AddMultiple(-shares.back(), past.change, direction);
  }
  const double scale = history.empty()
                           ? 1 / Length(direction)
                           : history.back().curvature / DotProduct(history.back().change, history.back().change);
  for (double& entry : direction) entry *= scale;
  for (const Correction& past : history) {
    AddMultiple(shares.back() - DotProduct(past.change, direction) / past.curvature, past.step, direction);
    shares.pop_back();
  }
  for (double& entry : direction) entry = -entry;
  return direction;
}

std::optional<LbfgsSolver::Point> LbfgsSolver::SearchAlongDirection(const Objective& objective,
                                                                    int64_t& evaluations_left) const {
  constexpr int64_t kMostPerSearch = 25;
  const Vector direction = Direction();
  const LinePoint start = {0, point.value, DotProduct(point.gradient, direction)};
  if (!std::isfinite(start.slope) || start.slope >= 0) return std::nullopt;
  std::vector<std::pair<double, Point>> lower;  // Each with its step.
  const auto evaluate = [&](double step) {
    Point trial = {.x = point.x};
    AddMultiple(step, direction, trial.x);
    objective(trial);
    --evaluations_left;
    const LinePoint on_line = {step, trial.value, DotProduct(trial.gradient, direction)};
    if (trial.value < point.value) lower.emplace_back(step, std::move(trial));
    return on_line;
  };
  const std::optional<LinePoint> found = SearchLine(evaluate, start, 1, std::min(evaluations_left, kMostPerSearch));
  if (!found) return std::nullopt;
  return std::move(std::ranges::find(lower, found->step, &std::pair<double, Point>::first)->second);
}

// Only positive curvature keeps the directions downhill. The test is relative, so that a tiny objective passes it.
void LbfgsSolver::Remember(Correction correction) {
  const double noise = std::numeric_limits<double>::epsilon() * Length(correction.step) * Length(correction.change);
  if (correction.curvature > noise) history.push_back(std::move(correction));
  while (std::ssize(history) > history_size_) history.pop_front();
}

}  // namespace weft::runtime
