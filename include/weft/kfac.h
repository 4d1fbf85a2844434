#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace weft {

/// LBANN's K-FAC, which multiplies gradients by an estimate of the inverse curvature before the optimizer takes them.
/// docs/second-order.md describes the fields, whose names are LBANN's.
struct Kfac {
  /// Each damping is one value, or a first and a last one. By default it is 0.03.
  std::vector<double> damping_act{}, damping_err{}, damping_bn_act{}, damping_bn_err{};
  int64_t damping_warmup_steps = 100;  ///< Not 0.
  double kronecker_decay = 0.99;       ///< Not 0.
  bool use_pi = false;
  std::vector<int64_t> update_intervals{};  ///< One, or a first and a last one. By default 1.
  int64_t update_interval_steps = 0;
  int64_t compute_interval = 1;
  std::vector<int64_t> kfac_use_interval{};  ///< The epochs at which it starts, pauses, starts again, and so on.
  std::vector<std::string> disable_layers{};
  double learning_rate_factor = 1;      ///< Not 0.
  double learning_rate_factor_gru = 0;  ///< 0 means `learning_rate_factor`.
  bool print_matrix = false, print_matrix_summary = false;
};

}  // namespace weft
