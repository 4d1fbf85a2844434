#pragma once

#include <array>

#include "compiler/model/structure/model_summary.h"
#include "compiler/model/structure/request.h"
#include "proto/experiment_parts.h"

namespace weft::compiler {

// LBANN's message KFAC, with its defaults filled in. Steps and epochs count from 0, and under LTFB within each round.
struct KfacSettings {
  // The entries of `variable::KfacNumbers`.
  enum Number { kInputDamping, kErrorDamping, kScaleDamping, kShiftDamping, kDecay, kNumberCount };

  struct Ramp {
    double first, last;
  };

  std::array<Ramp, kDecay> dampings{};
  double damping_warmup_steps = 0, decay = 0;
  Ramp update_interval{};
  double update_interval_steps = 0;
  int64_t compute_interval = 1;
  std::vector<double> switching_epochs{};  // K-FAC starts at the first, pauses at the second, and so on.
  bool uses_pi = false, prints_matrices = false, prints_norms = false;
  double rate_factor = 1, recurrent_rate_factor = 1;
  std::vector<std::string> disabled_layers{};
  std::vector<std::string> idle_fields{};  // Those that are set, but only place or time LBANN's work.
  SourcePosition position;

  // Nothing unless it is the training algorithm, or LTFB's local one. Throws `Error` for bad settings.
  static std::optional<KfacSettings> Read(const proto::Document& document);

  KfacPhase PhaseAt(int64_t step, int64_t epoch) const;
  // All that can occur.
  std::vector<KfacPhase> Phases() const;
  bool UpdatesInEveryStep() const;
  // For a step that updates the factors.
  std::vector<double> NumbersAt(int64_t step) const;
};

namespace variable {

inline Variable KfacNumbers() { return Uncarried({"kfac_numbers", {ir::DType::kF64, {KfacSettings::kNumberCount}}}); }

// The optimizer's state of a block's first weights has the running mean of each factor, and its inverse.
inline constexpr std::array kKfacFactors = {"kfac_inputs", "kfac_errors", "kfac_fisher"};
inline std::string KfacFactor(const std::string& weights, const std::string& factor) {
  return std::string(kOptimizerState) + weights + "/" + factor;
}

}  // namespace variable
}  // namespace weft::compiler
