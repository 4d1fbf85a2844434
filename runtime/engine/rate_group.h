#pragma once

#include "runtime/engine/engine.h"

namespace weft::runtime {

// The learning rates of some weights, which change together and keep their proportions. They go by one leading rate:
// that of the experiment's optimizer if any of them use it, or else the largest.
class RateGroup {
 public:
  // Leaves out the weights that have no optimizer.
  RateGroup(Engine& engine, const std::vector<size_t>& selected);
  static RateGroup OfAll(Engine& engine);

  bool empty() const { return members_.empty(); }
  // The leading rate's initial and current values. 0 for an empty group.
  double first_rate() const { return empty() ? 0 : Rounded(first_rates_[leader_]); }
  double Rate() const;
  // To the type in which the model keeps its rates.
  double Rounded(double rate) const;
  void ChangeTo(double rate) const;
  // As `ChangeTo`, and also restores the rates' initial proportions.
  void ResetTo(double rate) const;

 private:
  Engine& engine_;
  std::vector<size_t> members_;
  std::vector<double> first_rates_;  // For all weights, not only the members.
  size_t leader_ = 0;
};

}  // namespace weft::runtime
