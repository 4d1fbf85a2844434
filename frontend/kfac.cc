#include "frontend/kfac.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <array>
#include <charconv>

namespace weft::internal {
namespace {

// With as many digits as it takes to read each back unchanged.
std::string JoinExactly(const std::vector<double>& numbers) {
  return absl::StrJoin(numbers, " ", [](std::string* text, double number) {
    std::array<char, 32> digits{};
    text->append(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr);
  });
}

}  // namespace

lbann_data::KFAC ExportKfac(const Kfac& kfac, const lbann_data::SGD& length, const SourcePosition& position) {
  const auto require = [&](bool holds, const char* field, const char* range) {
    if (!holds) throw Error(position, absl::StrCat("KFAC's ", field, " must be ", range));
  };
  // In a file, 0 would mean the default.
  require(kfac.damping_warmup_steps > 0, "damping_warmup_steps", "above 0");
  require(kfac.kronecker_decay > 0, "kronecker_decay", "above 0");
  require(kfac.learning_rate_factor > 0, "learning_rate_factor", "above 0");
  require(kfac.update_interval_steps >= 0, "update_interval_steps", "0 or more");
  lbann_data::KFAC message;
  *message.mutable_sgd() = length;
  message.set_damping_act(JoinExactly(kfac.damping_act));
  message.set_damping_err(JoinExactly(kfac.damping_err));
  message.set_damping_bn_act(JoinExactly(kfac.damping_bn_act));
  message.set_damping_bn_err(JoinExactly(kfac.damping_bn_err));
  message.set_damping_warmup_steps(kfac.damping_warmup_steps);
  message.set_kronecker_decay(kfac.kronecker_decay);
  message.set_use_pi(kfac.use_pi);
  message.set_update_intervals(absl::StrJoin(kfac.update_intervals, " "));
  message.set_update_interval_steps(kfac.update_interval_steps);
  message.set_compute_interval(kfac.compute_interval);
  message.set_kfac_use_interval(absl::StrJoin(kfac.kfac_use_interval, " "));
  message.set_disable_layers(absl::StrJoin(kfac.disable_layers, " "));
  message.set_learning_rate_factor(static_cast<float>(kfac.learning_rate_factor));
  message.set_learning_rate_factor_gru(static_cast<float>(kfac.learning_rate_factor_gru));
  message.set_print_matrix(kfac.print_matrix);
  message.set_print_matrix_summary(kfac.print_matrix_summary);
  return message;
}

}  // namespace weft::internal
