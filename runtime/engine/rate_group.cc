#include "runtime/engine/rate_group.h"

#include <algorithm>

#include "compiler/ir/elements.h"
#include "proto/document.h"

namespace weft::runtime {

RateGroup::RateGroup(Engine& engine, const std::vector<size_t>& selected)
    : engine_(engine), members_(selected), first_rates_(engine.ReadLearningRates()) {
  const std::vector<compiler::WeightsInfo>& weights = engine.weights();
  std::erase_if(members_, [&](size_t i) { return weights[i].optimizer == nullptr; });
  if (empty()) return;
  const lbann_data::Optimizer* usual = &DocumentOf(engine.experiment()).root.optimizer();
  leader_ = std::ranges::max(members_, {}, [&](size_t i) {
    return std::tuple(weights[i].IsTrained(), weights[i].optimizer == usual,
                      !weights[i].learn_rate && weights[i].rate_factor == 1, first_rates_[i]);
  });
}

RateGroup RateGroup::OfAll(Engine& engine) { return {engine, compiler::SelectWeights(engine.weights(), {}, {})}; }

double RateGroup::Rate() const { return empty() ? 0 : Rounded(engine_.ReadLearningRates()[leader_]); }

double RateGroup::Rounded(double rate) const { return ir::RoundTo(engine_.summary().dtype, rate); }

void RateGroup::ChangeTo(double rate) const {
  if (empty()) return;
  rate = Rounded(rate);
  std::vector<double> rates = engine_.ReadLearningRates();
  const double leading = rates[leader_];
  if (leading == 0) return ResetTo(rate);
  // If the leading rate began at 0, there is no proportion to keep, so change only the rates that also began at 0.
  for (const size_t i : members_) {
    if (first_rate() != 0 || first_rates_[i] == 0) rates[i] = rates[i] / leading * rate;
  }
  engine_.SetLearningRates(rates);
}

void RateGroup::ResetTo(double rate) const {
  if (empty()) return;
  rate = Rounded(rate);
  std::vector<double> rates = engine_.ReadLearningRates();
  for (const size_t i : members_) {
    if (first_rate() != 0) rates[i] = first_rates_[i] / first_rate() * rate;
    if (first_rate() == 0 && first_rates_[i] == 0) rates[i] = rate;
  }
  engine_.SetLearningRates(rates);
}

}  // namespace weft::runtime
