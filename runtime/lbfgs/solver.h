#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <vector>

namespace weft::runtime {

// Limited-memory BFGS on plain vectors: Nocedal and Wright, "Numerical Optimization", section 7.2. Its arithmetic runs
// in a fixed order, so that all ranks, and a restarted run, take the same steps.
class LbfgsSolver {
 public:
  using Vector = std::vector<double>;

  struct Point {
    Vector x{}, gradient{};
    double value = 0;
  };
  // Sets a point's value and gradient from its x.
  using Objective = std::function<void(Point&)>;

  // A past step, and how it changed the gradient.
  struct Correction {
    Correction(Vector step, Vector change);

    Vector step, change;
    double curvature;  // Their product.
  };

  explicit LbfgsSolver(int64_t history_size) : history_size_(history_size) {}

  // Moves `point`, which has been evaluated, to a lower one. Returns the largest change of an entry of x, or nothing
  // if even the way straight downhill has no lower point.
  std::optional<double> Step(const Objective& objective, int64_t max_evaluations);

  Point point;
  std::deque<Correction> history;  // Oldest first.

 private:
  Vector Direction() const;
  std::optional<Point> SearchAlongDirection(const Objective& objective, int64_t& evaluations_left) const;
  void Remember(Correction correction);

  int64_t history_size_;
};

// NaN if an entry is.
double LargestMagnitude(const LbfgsSolver::Vector& values);

}  // namespace weft::runtime
